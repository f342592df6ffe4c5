#pragma once

#include <cstdint>
#include <optional>

namespace kernfit {

/// How far along a task is.
struct TaskProgress {
  /// How often the layer occurs in its model.
  std::int64_t count = 1;
  /// Trials started, in this run and earlier ones.
  std::int64_t trials = 0;
  std::optional<double> best_us;
  /// The time at the board's peak rates, or 0 where that is unknown.
  double floor_us = 0;
  /// What `trials` was when the best time last fell by more than noise.
  std::int64_t improved_at = 0;

  /// Takes a valid trial's time.
  void note(double time_us);
};

/// The task with the lowest number gets the next trial. Every task has a few first; after that, more go to
/// those where more of the model's time can still be won, and to those that are still improving.
double turn_of(const TaskProgress& task);

/// Whether so little can be won that the task should stop.
bool is_at_floor(const TaskProgress& task);

}  // namespace kernfit
