#pragma once

#include "core/space.h"
#include "search/point.h"

namespace kernfit {

/// Up to `count` allowed points of a space that has estimates, the best estimate first. A small space is
/// enumerated. A large one is sampled, and the best samples are improved by hill climbing, so the work is
/// bounded whatever the size.
std::vector<Point> rank_space(const Space& space, std::size_t count, Random& random);

}  // namespace kernfit
