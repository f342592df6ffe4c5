#include "interop/user_kernel/replay.h"

#include <fmt/format.h>

namespace kernfit {

Context replay_context(const T1Kernel& problem, const t1::Recording& recording, const std::string& name,
                       const SearchOptions& search) {
  return {problem.workload(),
          problem.core_workload(),
          "recording",
          fmt::format("{} {}", name, recording.digest().substr(0, 8)),
          fmt::format("none ({}, seed {})", to_string(search.strategy), search.seed),
          Mode::Replayed};
}

TuneResult replay(const std::shared_ptr<const T1Kernel>& problem, const t1::Recording& recording,
                  const Context& context, TuningLog& log, const TuneOptions& options) {
  TransferModel none;
  TaskSearch search({problem}, context, {}, log, none, {*problem, {}, none.correction(), options.search});
  const TaskProgress& state = search.progress();
  const std::int64_t most_trials = options.trials.value_or(INT64_MAX);
  bool interrupted = false;
  std::int64_t logged = 0;
  log.committing([&] {
    for (Seconds elapsed{};
         !interrupted && state.trials < most_trials && elapsed < options.time.value_or(Seconds::max());) {
      const std::optional<Candidate> candidate = search.next_trial();
      if (!candidate) break;
      const Record& record = search.finish(*candidate, recording.look_up(candidate->config), nullptr, false);
      log.after_commit([&, record] {
        ++logged;
        if (options.on_trial) options.on_trial(record, false);
      });
      log.commit_if_due();
      elapsed = std::chrono::steady_clock::now() - options.started;
      const double fraction = std::max(static_cast<double>(state.trials) / static_cast<double>(most_trials),
                                       options.time ? elapsed / *options.time : 0);
      interrupted = options.on_progress && !options.on_progress({.trials = logged,
                                                                 .tasks_with_a_time = state.best_us ? 1U : 0U,
                                                                 .tasks = 1,
                                                                 .total_us = state.best_us.value_or(0),
                                                                 .fraction = std::min(fraction, 1.0),
                                                                 .elapsed = elapsed});
    }
  });
  log.drop_beaten_kernels(context);
  return {{search.result()}, interrupted};
}

}  // namespace kernfit
