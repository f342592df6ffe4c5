#pragma once

#include <memory>
#include <vector>

#include "core/space.h"
#include "search/strategy.h"

namespace kernfit {

/// Starts with the analytic model's best points, spread out, then makes local moves around the measured best.
/// Each measurement corrects the estimates near it, and so decides which move comes next.
std::unique_ptr<Strategy> make_guided_search(std::vector<Space> spaces, std::uint64_t seed);

}  // namespace kernfit
