#pragma once

#include <string>
#include <string_view>

#include "core/json.h"

namespace kernfit {

/// Parses JSON that a person may have edited, so comments and trailing commas pass. Throws InputError with
/// the file and the line.
Json parse_json_file(std::string_view text, const std::string& file);

}  // namespace kernfit
