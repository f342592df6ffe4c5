#pragma once

#include "model/graph/tasks.h"
#include "tuner/tune/measurement_context.h"
#include "tuner/tune/task_search.h"

namespace kernfit {

struct TuneProgress {
  /// Finished in this run, and in the log.
  std::int64_t trials = 0;
  std::size_t tasks_with_a_time = 0;
  std::size_t tasks = 0;
  /// The sum of the tasks' best times so far, each times its count.
  double total_us = 0;
  /// From 0 to 1.
  double fraction = 0;
  Seconds elapsed{};
  bool in_finals = false;
};

struct TuneOptions {
  /// For each task, the candidates that reach the compiler, those of the runs that this one resumes included.
  std::optional<std::int64_t> trials;
  /// The limit on the whole run. A task that has no valid trial by then still gets a few more.
  std::optional<Seconds> time;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  SearchOptions search;
  /// The time limit for one candidate on the GPU.
  Seconds trial_limit{10};
  /// For each task, the fastest trials that are checked on other inputs and timed afresh.
  int finalists = 4;
  /// Called several times a second. Returning false interrupts the run.
  std::function<bool(const TuneProgress&)> on_progress;
  /// Called for each candidate that reached the compiler, once its outcome is in the log.
  std::function<void(const Record&, bool finalist)> on_trial;
};

/// If the options set no budget, and the tunable has a default one, gives them that.
void adopt_default_budget(const Tunable& tunable, TuneOptions& options);

struct TuneResult {
  std::vector<TaskResult> tasks;
  bool interrupted = false;
};

/// Searches all tasks at once, compiling and measuring in parallel, then confirms each task's finalists.
/// A trial is reported only once it is in the log. Throws EnvironmentError if the set-up breaks.
TuneResult tune(const std::vector<Task>& tasks, MeasurementContext measurement, TuningLog& log,
                const TuneOptions& options);

/// Part `index` of `count`, from 1.
struct Shard {
  std::int64_t index = 1;
  std::int64_t count = 1;
};

/// Reads text such as "2/8". Throws InputError.
Shard parse_shard(std::string_view text);

/// The shard's tasks, in their order. Every task is in exactly one shard, whatever order they were named in.
std::vector<Task> tasks_of(const Shard& shard, const std::vector<Task>& tasks);

}  // namespace kernfit
