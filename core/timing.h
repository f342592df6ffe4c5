#pragma once

#include <cstdint>

namespace kernfit {

/// How to time a plan: as the median over `replays` of a CUDA graph that runs it up to `repeats` times.
struct Timing {
  std::int64_t repeats = 20;
  std::int64_t replays = 15;
  /// A slow plan gets fewer repeats, so that one replay lasts no longer than this.
  double replay_us = 20000;
};

}  // namespace kernfit
