#pragma once

#include <optional>

#include "measure/rpc/channel.h"

namespace kernfit {

/// What one board's times of the control kernel say of its speed, and what to do when it drops.
class ThrottleDetector {
 public:
  /// Every time of the control kernel goes in here. True if it shows the board to be throttled.
  bool observe(double control_us);

  /// The board at its fastest; 0 before any observation.
  [[nodiscard]] double best_us() const { return best_us_; }

  /// How long to let a throttled board cool before a candidate is timed again. Nothing where that has not
  /// helped, or has taken its share of the `elapsed` time.
  std::optional<Seconds> next_pause(Seconds elapsed);
  /// Counts a pause, and the timing after it.
  void spend(Seconds time) { spent_ += time; }

  /// The factor that takes a time beside this control time to a board whose control time is `standard_us`.
  [[nodiscard]] double scale(double control_us, double standard_us) const;

 private:
  [[nodiscard]] bool is_throttled(double control_us) const;

  double best_us_ = 0;
  /// Since the board last ran at its full speed.
  std::size_t pauses_ = 0;
  Seconds spent_{};
};

}  // namespace kernfit
