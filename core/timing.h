#pragma once

#include <cstdint>

namespace kernfit {

/// How to time a plan: as the median over `replays` of a CUDA graph that runs it up to `repeats` times.
struct Timing {
  std::int64_t repeats = 20;
  std::int64_t replays = 15;
  /// A slow plan gets fewer repeats, so that one replay lasts no longer than this.
  double replay_us = 20000;
  /// While the times scatter, `replays` more are taken, up to this many in all.
  std::int64_t most_replays = 0;
  /// A plan whose first timed run takes longer is not repeated. 0 for no such limit.
  double give_up_us = 0;
};

}  // namespace kernfit
