#include "search/targets.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kernfit {
namespace {

/// Tukey's approximation, within a hundredth for all but the farthest tails.
double normal_quantile(double share) { return 4.91 * (std::pow(share, 0.14) - std::pow(1 - share, 0.14)); }

}  // namespace

Targets rank_scores(std::span<const Observation> observations) {
  std::vector<double> sorted;
  for (const Observation& seen : observations) {
    if (seen.is_answered) sorted.push_back(seen.log_time.value_or(HUGE_VAL));
  }
  std::ranges::sort(sorted);
  Targets targets;
  for (const Observation& seen : observations) {
    const auto ties = std::ranges::equal_range(sorted, seen.log_time.value_or(HUGE_VAL));
    const double rank =
        static_cast<double>(ties.begin() - sorted.begin()) + static_cast<double>(ties.size()) / 2;
    targets.push_back(seen.is_answered
                          ? std::optional(normal_quantile(rank / static_cast<double>(sorted.size())))
                          : std::nullopt);
  }
  return targets;
}

Targets prior_errors(std::span<const Observation> observations, double bias, double best_log_time) {
  constexpr double kSlow = 0.3;
  Targets targets;
  for (const Observation& seen : observations) {
    const double expected = seen.log_prior + bias;
    const double knee = std::max(expected, best_log_time) + kSlow;
    const double time = seen.log_time.value_or(knee + kSlow);
    const double damped = time <= knee ? time : knee + kSlow * std::tanh((time - knee) / kSlow);
    targets.push_back(seen.is_answered ? std::optional(damped - expected) : std::nullopt);
  }
  return targets;
}

float expected_improvement(float mean, float deviation, float best) {
  const float z = (best - mean) / deviation;
  // Far out the two terms cancel, and all that matters is that nearer is still better.
  constexpr float kFar = -4.5F;
  if (z < kFar) return deviation * 6e-7F * kFar / z;
  const float density =
      std::exp(-z * z / 2) * std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  return deviation * (z * std::erfc(-z / std::numbers::sqrt2_v<float>) / 2 + density);
}

}  // namespace kernfit
