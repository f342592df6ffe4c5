#pragma once

#include <string_view>

namespace kernfit {

/// Where a time came from, in order of rank: a measured record outranks every other.
enum class Mode { Measured, Replayed, Predicted };

std::string_view to_string(Mode mode);

/// The time of all launches of a plan.
struct Measurement {
  /// The median over replays.
  double time_us = 0;
  /// The distance between the quartiles; 0 for a prediction.
  double spread_us = 0;
};

}  // namespace kernfit
