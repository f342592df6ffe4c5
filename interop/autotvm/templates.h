#pragma once

#include "interop/autotvm/autotvm_log.h"

namespace kernfit {

/// Sets the record's workload and block from its template's arguments, where the template is a known one for
/// CUDA. Throws std::exception for arguments or knobs that the template could not have had.
void apply_template(const JsonArray& arguments, AutoTvmRecord& record);

}  // namespace kernfit
