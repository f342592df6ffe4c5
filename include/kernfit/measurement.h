#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kernfit {

/// Where a time came from, in order of rank: a measured record outranks every other.
enum class Mode { Measured, Replayed, Predicted };

std::string_view to_string(Mode mode);

/// The time of all launches of a plan. Only a measured one has more than `time_us`.
struct Measurement {
  /// The median over replays, times `scale`.
  double time_us = 0;
  /// The distance between the quartiles, times `scale`.
  double spread_us = 0;
  std::int64_t replays = 0;
  /// The control kernel's time right afterwards, which tells how fast the board was running.
  double control_us = 0;
  /// Puts a slower or throttled board's time on the scale of the run's first board. 1 for every finalist.
  double scale = 1;
  /// "local", or the remote's address.
  std::string board;
};

}  // namespace kernfit
