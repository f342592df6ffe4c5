#pragma once

#include "core/json.h"
#include "verify/verification.h"

namespace kernfit::cli {

/// A table of where the kernel fits, then each finding in a compiler's `file:line:` form.
void print_reviews(const std::vector<Verification>& reviews);

Json reviews_json(const std::vector<Verification>& reviews);

}  // namespace kernfit::cli
