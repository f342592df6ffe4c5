#pragma once

#include <set>

#include "model/graph/tasks.h"
#include "search/budget.h"
#include "search/strategy.h"
#include "tuner/log/tuning_log.h"
#include "tuner/tune/candidate.h"
#include "tuner/tune/search_setup.h"
#include "tuner/tune/transfer_model.h"

namespace kernfit {

struct TaskResult {
  Task task;
  std::optional<Record> best;
  /// Over this run and the ones that it resumes.
  std::map<Verdict, std::int64_t> verdicts;
  /// Why there is no best: the task's own failure, or else its first rejection.
  std::optional<Finding> cause;
  /// Whether the best is so near the board's peak rates that the search stopped.
  bool is_at_floor = false;
};

/// A task's spaces, and a strategy that has ranked them.
struct RankedSpaces {
  /// It takes a while, and may run on any thread.
  RankedSpaces(const Operation& operation, const Target& target, const Correction& correction,
               const SearchOptions& options);

  std::vector<Space> spaces;
  std::unique_ptr<Strategy> strategy;
};

/// One task's side of a run: what has been tried, what to try next, and what goes into the log.
class TaskSearch {
 public:
  /// Takes up the log's trials of this context, where today's generator still gives the same kernel. A replay
  /// always starts afresh.
  TaskSearch(Task task, Context context, Target target, TuningLog& log, TransferModel& transfer,
             RankedSpaces ranked);

  [[nodiscard]] const Operation& operation() const { return *task_.operation; }
  [[nodiscard]] const TaskProgress& progress() const { return progress_; }
  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }

  /// A candidate for the compiler. Those that the verifier rejects on the way are logged and cost no trial.
  /// Nothing when the space is used up, or the best measured time is at the task's floor.
  std::optional<Candidate> next_trial();

  /// The fastest valid trial that has not been a finalist in this run, until `count` have passed or are under
  /// way.
  std::optional<Candidate> next_finalist(std::size_t count);

  /// Gives the record as it was logged. `cubin` is empty for a candidate that did not compile.
  const Record& finish(const Candidate& candidate, Outcome<Measurement> outcome, const std::string& cubin,
                       bool finalist);

  /// Ends the task for a cause that is no candidate's fault, so nothing is logged.
  void fail(Finding cause) { failure_ = std::move(cause); }

  [[nodiscard]] TaskResult result() const;

 private:
  void resume();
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
  std::int64_t next_look_at_leader_ = 0;
  std::set<std::string> finalists_;
  std::optional<Finding> failure_;
  std::optional<Finding> first_rejection_;
};

}  // namespace kernfit
