#pragma once

#include <set>

#include "core/space.h"
#include "measure/rpc/channel.h"
#include "model/graph/tasks.h"
#include "search/budget.h"
#include "search/strategy.h"
#include "tuner/log/record.h"
#include "tuner/log/tuning_log.h"
#include "tuner/tune/candidate.h"
#include "tuner/tune/transfer_model.h"

namespace kernfit {

/// How a run chooses its trials.
struct SearchOptions {
  std::uint64_t seed = 0;
  StrategyKind strategy = StrategyKind::Bayes;
  /// A task that has any of these families searches only those.
  std::vector<std::string> families;
};

/// A logged timeout is tried again if its limit has been raised since.
struct TimeLimits {
  Seconds compile{};
  Seconds trial{};
};

struct TaskResult {
  Task task;
  std::optional<Record> best;
  /// Counts the trials of this run and of the ones that it resumes.
  std::map<Verdict, std::int64_t> verdicts;
  /// Why there is no best: the task's own failure, or else its first rejection.
  std::optional<Finding> cause;
  /// Whether the search stopped because the best time is near the roofline bound.
  bool is_near_roofline = false;
};

/// A task's spaces, and a strategy that has ranked them.
struct RankedSpaces {
  /// It takes a while, and may run on any thread.
  RankedSpaces(const Tunable& tunable, const Target& target, const Correction& correction,
               const SearchOptions& options);

  std::vector<Space> spaces;
  std::unique_ptr<Strategy> strategy;
};

/// The search of one task: what has been tried, what to try next, and what goes into the log.
class TaskSearch {
 public:
  /// Resumes the log's trials of this context whose kernels this release still generates. A replay
  /// always starts afresh.
  TaskSearch(Task task, Context context, Target target, TuningLog& log, TransferModel& transfer,
             RankedSpaces ranked, const TimeLimits& limits = {});

  [[nodiscard]] const Tunable& tunable() const { return *task_.operation; }
  [[nodiscard]] const TaskProgress& progress() const { return progress_; }
  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }

  /// Gives it its roofline bound, from a board whose rates have been measured. Until then it has none.
  void set_bound(const Target& measured) { progress_.roofline_us = tunable().roofline_us(measured); }

  /// A candidate for the compiler. Those that the verifier rejects on the way are logged and cost no trial.
  /// Nothing when the space is used up, or the best measured time is near the roofline bound.
  std::optional<Candidate> next_trial();

  /// Finalists are the fastest trials, which are checked again on random data and timed afresh. Gives the
  /// next, until `count` have passed or are under way.
  std::optional<Candidate> next_finalist(std::size_t count);

  /// Stages a trial's outcome in the log, and gives its record. `binary` is null for a candidate that was not
  /// built.
  const Record& finish(const Candidate& candidate, Outcome<Measurement> outcome, const VerifiedBinary* binary,
                       bool finalist);

  /// Ends the task for a cause that is no candidate's fault, so nothing is logged.
  void fail(Finding cause) { failure_ = std::move(cause); }

  [[nodiscard]] TaskResult result() const;

 private:
  void resume(const TimeLimits& limits);
  void seed();
  /// Without a GPU there is nothing to learn from, so the estimates alone give the order.
  [[nodiscard]] bool only_ranks() const;
  const Record& remember(Record record);
  [[nodiscard]] std::optional<Record> best() const;

  Task task_;
  Context context_;
  Target target_;
  TuningLog& log_;
  TransferModel& transfer_;
  std::vector<Space> spaces_;
  std::unique_ptr<Strategy> strategy_;
  TaskProgress progress_;
  /// By source hash.
  std::map<std::string, Record> records_;
  std::set<std::string> started_;
  std::int64_t next_sibling_check_ = 0;
  std::set<std::string> finalists_;
  std::optional<Finding> failure_;
  std::optional<Finding> first_rejection_;
};

/// The allowed configs that come nearest to other tuners' tilings of a convolution, in the order of `starts`.
/// A tiling has a block's threads along the output's channels, rows and columns (`threads_k`, `threads_p`,
/// `threads_q`), each thread's outputs along them (`thread_k`, `thread_p`, `thread_q`), and the length of
/// the reduction that a block stages at once (`terms`).
std::vector<Config> starting_configs(const std::vector<Start>& starts, const std::vector<Space>& spaces);

}  // namespace kernfit
