#pragma once

#include "kernels/ops/ranged_workload.h"
#include "verify/verification.h"

namespace kernfit {

/// Both stages of the verifier, with a compile between them. Throws InputError for a malformed step.
/// With `ranged`, of which `operation` is the largest, the verdict is for the whole range.
Verification verify_schedule(const Operation& operation, const Schedule& schedule, const Target& target,
                             Compilers& compilers, const std::optional<RangedWorkload>& ranged = {});

}  // namespace kernfit
