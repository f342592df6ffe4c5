#pragma once

#include "core/json.h"
#include "verify/verification.h"

namespace kernfit::cli {

/// A table of where the kernel fits, then each finding in a compiler's `file:line:` form.
void print_verifications(const std::vector<Verification>& verifications);

Json verifications_json(const std::vector<Verification>& verifications);

}  // namespace kernfit::cli
