#include "measure/boards/throttle_detector.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kernfit {
namespace {

constexpr double kThrottledRatio = 1.08;
/// Scaling for a smaller difference would only add the control kernel's own noise.
constexpr double kLeastDifference = 0.02;
/// The first retry does not wait, since another program may have used the GPU only briefly.
constexpr std::array kPauses = {Seconds(0), Seconds(0.1), Seconds(0.4)};
constexpr Seconds kFreeAllowance{1};
constexpr double kShareOfRun = 0.05;

}  // namespace

bool ThrottleDetector::is_throttled(double control_us) const {
  return control_us > kThrottledRatio * best_us_;
}

bool ThrottleDetector::observe(double control_us) {
  best_us_ = best_us_ > 0 ? std::min(best_us_, control_us) : control_us;
  if (is_throttled(control_us)) return true;
  pauses_ = 0;
  return false;
}

std::optional<Seconds> ThrottleDetector::next_pause(Seconds elapsed) {
  if (pauses_ == kPauses.size() || spent_ > kFreeAllowance + kShareOfRun * elapsed) return std::nullopt;
  return kPauses.at(pauses_++);
}

double ThrottleDetector::scale(double control_us, double baseline_us) const {
  const double ratio = baseline_us / (is_throttled(control_us) ? control_us : best_us_);
  return std::isfinite(ratio) && ratio > 0 && std::abs(ratio - 1) >= kLeastDifference ? ratio : 1;
}

}  // namespace kernfit
