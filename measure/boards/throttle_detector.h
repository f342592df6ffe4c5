#pragma once

#include <optional>

#include "measure/rpc/channel.h"

namespace kernfit {

/// Detects from the control kernel's times that a board has slowed down, and decides how long it may cool.
class ThrottleDetector {
 public:
  /// Takes each timing of the control kernel. True if it shows that the board is throttled.
  bool observe(double control_us);

  /// The control kernel's best time; 0 before any observation.
  [[nodiscard]] double best_us() const { return best_us_; }

  /// How long to let a throttled board cool before a candidate is timed again. Nothing where that has not
  /// helped, or has taken its share of the `elapsed` time.
  std::optional<Seconds> next_pause(Seconds elapsed);
  /// Charges a pause, and the repeated timing, to that share.
  void spend(Seconds time) { spent_ += time; }

  /// The factor that converts a time measured along with `control_us` to a board whose control time is
  /// `baseline_us`.
  [[nodiscard]] double scale(double control_us, double baseline_us) const;

 private:
  [[nodiscard]] bool is_throttled(double control_us) const;

  double best_us_ = 0;
  /// Since the board last ran at its full speed.
  std::size_t pauses_ = 0;
  Seconds spent_{};
};

}  // namespace kernfit
