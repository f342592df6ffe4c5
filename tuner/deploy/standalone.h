#pragma once

#include "core/plan.h"

namespace kernfit {

/// A kernel's source as a file for nvcc, with host functions `NAME_prepare` and `NAME_launch` and the
/// constant `NAME_workspace_bytes`. Throws InputError unless `name` is an identifier.
std::string standalone_source(const std::string& name, const std::string& workload, const Plan& plan,
                              const std::string& source);

}  // namespace kernfit
