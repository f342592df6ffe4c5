#pragma once

#include "core/json.h"
#include "tuner/review/review.h"

namespace kernfit::cli {

/// A table of where the kernel fits, then each finding in a compiler's `file:line:` form.
void print_reviews(const std::vector<Review>& reviews);

Json reviews_json(const std::vector<Review>& reviews);

}  // namespace kernfit::cli
