#pragma once

#include <cstdint>
#include <vector>

#include "core/space.h"

namespace kernfit {

struct RankedPoint {
  std::vector<std::int64_t> values;
  double estimate_us = 0;
};

/// Up to `count` points that keep the space's rules, the best estimate first. A small space is read whole. A
/// large one is sampled, and the best samples climb the estimate, so the work is bounded whatever the size.
std::vector<RankedPoint> rank_space(const Space& space, std::size_t count, std::uint64_t seed);

/// The points that keep the rules and are one step away, in one knob or in two.
std::vector<RankedPoint> neighbours(const Space& space, KnobValues values);

}  // namespace kernfit
