#pragma once

// What a Gaussian process is fitted to, in place of times, which have long tails and gaps where trials
// failed.

#include <optional>
#include <span>
#include <vector>

#include "search/point.h"

namespace kernfit {

struct Observation {
  Point point;
  /// What was expected before the task's own trials; 0 in a space without estimates.
  double log_prior = 0;
  bool is_answered = false;
  /// Nothing for a failure.
  std::optional<double> log_time;
};

/// One for each observation; nothing while its answer is awaited.
using Targets = std::vector<std::optional<double>>;

/// The normal scores of the ranks, failures last. They need no knowledge of how times spread.
Targets rank_scores(std::span<const Observation> observations);

/// By how much the prior was off in log time, less `bias`. It matters little how slow a slow trial is, so
/// that is damped, and a failure counts as one.
Targets prior_errors(std::span<const Observation> observations, double bias, double best_log_time);

/// How far a normal variable is expected to fall below `best`.
float expected_improvement(float mean, float deviation, float best);

}  // namespace kernfit
