#pragma once

#include <filesystem>
#include <functional>

#include "core/json.h"

namespace kernfit {

/// Visits each line's JSON object, with the line's number, until `visit` returns false. Blank lines and `#`
/// comments are passed over, and memory does not grow with the file. A line that is no object, or for which
/// `visit` throws anything but an EnvironmentError, gets an InputError that names it.
void read_json_lines(const std::filesystem::path& path,
                     const std::function<bool(const Json& object, std::int64_t line)>& visit);

/// Throws an InputError that names the first key that is missing.
void require_keys(const Json& object, std::initializer_list<std::string_view> keys);

}  // namespace kernfit
