#include "search/budget.h"

#include <cmath>

namespace kernfit {

double turn_of(const TaskProgress& task) {
  constexpr std::int64_t kFirstTrials = 8;
  const auto trials = static_cast<double>(task.trials);
  if (task.trials < kFirstTrials) return trials - kFirstTrials;
  // The root, because each further trial on a task wins less than the one before.
  return trials / std::sqrt(static_cast<double>(task.count) * task.best_us.value_or(1));
}

}  // namespace kernfit
