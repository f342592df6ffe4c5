#pragma once

#include "kernels/ops/operation.h"
#include "verify/verification.h"

namespace kernfit {

/// Both stages of the verifier, with a compile between them. Throws InputError for a malformed step.
Verification verify_schedule(const Operation& operation, const Schedule& schedule, const Target& target,
                             Compilers& compilers);

}  // namespace kernfit
