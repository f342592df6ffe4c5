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
};

/// The task with the lowest number gets the next trial. Every task has a few first; after that, those that
/// take more of the model's time get more.
double turn_of(const TaskProgress& task);

}  // namespace kernfit
