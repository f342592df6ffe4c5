#include "tuner/tune/ranged_tuning.h"

#include <algorithm>

namespace kernfit {
namespace {

/// Of the time. The largest sizes have the most forms to try, and the others start from what they find.
constexpr double kShareOfLargest = 0.25;
/// The least that a size costs, with its reference. Its neighbours' winners are good guesses, so more sizes
/// are worth more than more trials at each.
constexpr double kTrialsATask = 2;
/// With no limit on the time, a size in every halving.
constexpr int kUsualDetail = 1;
/// A layer that only moves data has no waves of tiles, so its best kernel changes slowly with its size.
constexpr int kMostDetailWithoutFlops = 2;

std::vector<Task> smaller_tasks(const std::map<std::string, RangedTask>& ranged,
                                const std::set<std::string>& keys, int detail) {
  std::vector<Task> tasks;
  std::set<std::string> listed;
  for (const auto& [key, task] : ranged) {
    if (!keys.empty() && !keys.contains(key)) continue;
    const bool has_flops = parse_workload(task.workload.workload_at(task.workload.largest()))->flops() > 0;
    const int own_detail = has_flops ? detail : std::min(detail, kMostDetailWithoutFlops);
    for (const RangedWorkload::Point& point : task.workload.smaller_points(own_detail)) {
      const std::string workload = task.workload.workload_at(point);
      const OperationPtr operation = listed.insert(workload).second ? try_parse_workload(workload) : nullptr;
      if (operation) tasks.push_back({operation, task.count, true});
    }
  }
  return tasks;
}

}  // namespace

std::vector<Task> affordable_tasks(const std::map<std::string, RangedTask>& ranged,
                                   const std::set<std::string>& keys, double trials_a_second, Seconds left) {
  std::vector<Task> tasks = smaller_tasks(ranged, keys, 0);
  for (int detail = 1; detail <= RangedWorkload::kFinest; ++detail) {
    std::vector<Task> finer = smaller_tasks(ranged, keys, detail);
    if (kTrialsATask * real(std::ssize(finer)) > trials_a_second * left.count()) break;
    tasks = std::move(finer);
  }
  return tasks;
}

TuneResult tune_ranges(const std::vector<Task>& largest, const std::map<std::string, RangedTask>& ranged,
                       const Shard& shard, MeasurementContext measurement, const Reopen& reopen,
                       const CoverKeys& cover, TuningLog& log, const TuneOptions& options) {
  const Target target = measurement.target;
  const std::int64_t before = log.trial_count();
  const auto started = std::chrono::steady_clock::now();
  TuneOptions first = options;
  if (options.time)
    first.time = started - options.started + kShareOfLargest * (*options.time - (started - options.started));
  TuneResult result = largest.empty() ? TuneResult() : tune(largest, std::move(measurement), log, first);
  if (result.interrupted) return result;

  const std::set<std::string> keys = cover();
  const auto now = std::chrono::steady_clock::now();
  const double trials_a_second = real(log.trial_count() - before) / Seconds(now - started).count();
  // Shards must agree on the sizes.
  std::vector<Task> tasks =
      options.time && shard.count == 1
          ? affordable_tasks(ranged, keys, trials_a_second, *options.time - (now - options.started))
          : smaller_tasks(ranged, keys, kUsualDetail);
  tasks = tasks_of(shard, tasks);
  std::erase_if(tasks, [&](const Task& task) { return task.operation->spaces(target).empty(); });
  if (tasks.empty()) return result;
  TuneOptions second = options;
  second.finalists = 2;
  TuneResult smaller = tune(tasks, reopen(), log, second);
  std::ranges::move(smaller.tasks, std::back_inserter(result.tasks));
  result.interrupted = smaller.interrupted;
  return result;
}

}  // namespace kernfit
