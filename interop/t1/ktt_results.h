#pragma once

#include "interop/t1/entry.h"

namespace kernfit::t1 {

// KTT's own result files, turned into T4 so that one reader checks all. These throw InputError.

/// Whether the results have KTT's `Status` in the place of T4's `invalidity`.
bool is_ktt_json(const Entry& root);
Json t4_of_ktt_json(const Entry& root);
Json t4_of_ktt_xml(const std::string& text, const std::string& file);

}  // namespace kernfit::t1
