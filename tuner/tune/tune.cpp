#include "tuner/tune/tune.h"

#include <algorithm>
#include <deque>

#include "core/ranges.h"
#include "core/strided.h"
#include "tuner/tune/peak_rates.h"

namespace kernfit {
namespace {

constexpr std::int64_t kDefaultMeasuredTrials = 100;
/// The model has ranked the space already; compiling only adds registers and spills to what it knows.
constexpr std::int64_t kDefaultPredictedTrials = 6;
/// What a task with no valid trial may still take when the time is up.
constexpr std::int64_t kTrialsPastTheTime = 8;

/// The search times briefly. The least of many noisy times is biased low, so finalists are timed afresh, in
/// full.
constexpr Timing kSearchTiming{.repeats = 20, .replays = 5, .replay_us = 600, .most_replays = 15};
constexpr Timing kFinalTiming{.replays = 5, .most_replays = 15};
constexpr int kFinalRounds = 3;
/// A candidate this many times slower than the best so far is timed once. A single run includes the launch of
/// its graph, so short ones are always repeated.
constexpr double kGiveUpRatio = 3;
constexpr double kLeastGiveUpUs = 100;
/// How long trials that are under way when the time is up may take to finish.
constexpr Seconds kGrace{1.5};

struct ActiveTask {
  TaskSearch search;
  std::shared_ptr<const TaskData> exact;
  std::shared_ptr<const TaskData> random;
  int under_way = 0;
  /// The strategy had nothing to propose, which the next answer may change.
  bool stalled = false;
};

class Run {
 public:
  Run(const std::vector<Task>& tasks, MeasurementContext measurement, TuningLog& log,
      const TuneOptions& options)
      : tasks_(tasks),
        log_(log),
        options_(options),
        measuring_(measurement.mode == Mode::Measured),
        // Enough that no compiler idles while a board is busy, and no board while a model is refitted; not
        // many more, or answers come late.
        capacity_(measurement.compilers + measurement.compilers / 2 +
                  (measurement.boards ? 4 * static_cast<int>(measurement.boards->names().size()) - 3 : 1)),
        transfer_(log, measurement.target),
        pipeline_(std::move(measurement)),
        plateau_(std::ssize(tasks)) {
    const std::int64_t fallback = options.time ? INT64_MAX : kDefaultMeasuredTrials;
    trials_ = options.trials.value_or(measuring_ ? fallback : kDefaultPredictedTrials);
  }

  TuneResult finish() {
    log_.committing([&] {
      search();
      if (measuring_) finals();
    });
    TuneResult result{.interrupted = interrupted_};
    for (const ActiveTask& task : active_) {
      if (!interrupted_) log_.drop_beaten_kernels(pipeline_.measurement().context_of(task.search.tunable()));
      result.tasks.push_back(task.search.result());
    }
    for (std::size_t i = active_.size(); i < tasks_.size(); ++i) result.tasks.push_back({tasks_[i]});
    return result;
  }

 private:
  [[nodiscard]] Seconds elapsed() const { return std::chrono::steady_clock::now() - options_.started; }

  /// Until the search must stop for the finals to end in time.
  [[nodiscard]] Seconds search_time_left() const {
    if (!options_.time) return Seconds::max();
    double finals_us = 0;
    for (const ActiveTask& task : active_) {
      const double once_us = task.search.progress().best_us.value_or(0);
      const double replay_us =
          std::max(once_us, std::min(kFinalTiming.replay_us, kFinalTiming.repeats * once_us));
      finals_us += 3e4 + options_.finalists * kFinalRounds *
                             (4e3 + 3 * once_us + (kFinalTiming.replays + 1) * replay_us);
    }
    const BoardPool* boards = pipeline_.measurement().boards.get();
    finals_us = boards != nullptr
                    ? finals_us / static_cast<double>(std::min(boards->names().size(), tasks_.size()))
                    : 0;
    return *options_.time - std::min(*options_.time / 2, kGrace + Seconds(finals_us / 1e6)) - elapsed();
  }

  /// On the compilers' threads, which have nothing else to do yet.
  std::future<RankedSpaces> start_ranking(const Task& task) {
    const MeasurementContext& measurement = pipeline_.measurement();
    auto work = std::make_shared<std::packaged_task<RankedSpaces()>>(
        [tunable = task.operation, target = measurement.target, correction = transfer_.correction(),
         options = options_.search] { return RankedSpaces(*tunable, target, correction, options); });
    std::future<RankedSpaces> ranked = work->get_future();
    measurement.pool->run([work] { (*work)(); });
    return ranked;
  }

  void open_next_task(RankedSpaces ranked) {
    const Task& task = tasks_[active_.size()];
    const MeasurementContext& measurement = pipeline_.measurement();
    active_.push_back(
        {TaskSearch(task, measurement.context_of(*task.operation), measurement.target, log_, transfer_,
                    std::move(ranked), {measurement.local_compiler.timeout, options_.trial_limit})});
    ActiveTask& opened = active_.back();
    resumed_ += std::min(trials_, opened.search.progress().trials);
    if (!measuring_) return;
    ++opened.under_way;
    pipeline_.build(task.operation->reference_recipe(), true, [this, &opened](Outcome<VerifiedBinary> built) {
      --opened.under_way;
      if (const auto* rejection = std::get_if<Rejection>(&built)) {
        opened.search.fail(rejection->findings.front());
        return;
      }
      const auto& reference = std::get<VerifiedBinary>(built);
      const auto seed = static_cast<std::uint32_t>(options_.search.seed);
      opened.exact =
          std::make_shared<TaskData>(task_data(opened.search.tunable(), reference, CheckKind::Exact, seed));
      opened.random = std::make_shared<TaskData>(
          task_data(opened.search.tunable(), reference, CheckKind::Random, seed + 1));
    });
  }

  [[nodiscard]] bool wants_trial(const ActiveTask& task, bool time_is_up) const {
    const TaskProgress& progress = task.search.progress();
    if (task.stalled || task.search.has_failed() || (measuring_ && !task.exact) || progress.trials >= trials_)
      return false;
    return !time_is_up || (!progress.best_us && task.under_way == 0 && progress.trials < kTrialsPastTheTime);
  }

  /// One at a time, so that no compiled trial waits for its board while further ones are chosen.
  bool start_trial(bool time_is_up) {
    while (under_way_ < capacity_) {
      ActiveTask* next = nullptr;
      for (ActiveTask& task : active_) {
        if (!wants_trial(task, time_is_up)) continue;
        if (next == nullptr ||
            scheduling_cost(task.search.progress()) < scheduling_cost(next->search.progress()))
          next = &task;
      }
      if (next == nullptr) break;
      std::optional<Candidate> candidate = next->search.next_trial();
      next->stalled = !candidate;
      if (!candidate) continue;
      start(*next, {std::move(*candidate)}, false);
      return true;
    }
    return false;
  }

  void start(ActiveTask& task, std::vector<Candidate> candidates, bool finalists) {
    (finalists ? finalists_under_way_ : under_way_) += static_cast<int>(candidates.size());
    task.under_way += static_cast<int>(candidates.size());
    Timing timing = finalists ? kFinalTiming : kSearchTiming;
    if (const auto best_us = task.search.progress().best_us; best_us && !finalists)
      timing.give_up_us = std::max(kLeastGiveUpUs, kGiveUpRatio * *best_us);
    const bool exact =
        !finalists && strictest_check(std::get<Emitted>(candidates.front().emitted).plan) == CheckKind::Exact;
    MeasurementBatch batch{
        exact ? task.exact : task.random, {}, timing, options_.trial_limit, finalists ? kFinalRounds : 1};
    pipeline_.start({&task.search.tunable(), std::move(candidates), std::move(batch),
                     std::bind_front(&Run::record, this, std::ref(task), finalists)});
  }

  void record(ActiveTask& task, bool finalist, const Candidate& tried, const TrialResult& result,
              const VerifiedBinary* binary) {
    --(finalist ? finalists_under_way_ : under_way_);
    --task.under_way;
    task.stalled = false;

    if (const auto* failure = std::get_if<TaskFailure>(&result)) {
      task.search.fail(failure->cause.findings.front());
      return;
    }
    const auto* measurement = std::get_if<Measurement>(&result);
    const Outcome<Measurement> outcome =
        measurement != nullptr ? Outcome<Measurement>(*measurement) : std::get<Rejection>(result);
    log_.after_commit([this, finalist, logged = task.search.finish(tried, outcome, binary, finalist)] {
      if (!finalist) ++finished_;
      if (options_.on_trial) options_.on_trial(logged, finalist);
    });
  }

  bool has_stopped_paying() {
    if (options_.time || options_.trials || !measuring_) return false;
    double total_us = 0;
    for (const ActiveTask& task : active_) {
      const TaskProgress& state = task.search.progress();
      if (!state.best_us && wants_trial(task, false)) return false;
      total_us += static_cast<double>(state.count) * state.best_us.value_or(0);
    }
    plateau_.note(finished_, total_us);
    return plateau_.is_reached();
  }

  void start_bounds() {
    const Target& nominal = pipeline_.measurement().target;
    const auto has_bound = [&](const Task& task) { return task.operation->roofline_us(nominal) > 0; };
    if (!measuring_ || std::ranges::none_of(tasks_, has_bound)) return;
    measure_peak_rates(pipeline_, [this](const std::optional<PeakRates>& rates) {
      if (!rates) return;
      const Target measured = rates->applied_to(pipeline_.measurement().target);
      for (ActiveTask& task : active_) task.search.set_bound(measured);
    });
  }

  void search() {
    start_bounds();
    auto rankings = mapped(tasks_, std::bind_front(&Run::start_ranking, this));
    while (active_.size() < tasks_.size() && report(false)) open_next_task(rankings[active_.size()].get());
    while (report(false)) {
      const Seconds left = search_time_left();
      if (start_trial(left.count() <= 0 || has_stopped_paying())) {
        pipeline_.poll({});
        continue;
      }
      const auto is_awaited = [&](const ActiveTask& task) {
        const bool can_go_on = task.search.progress().best_us && (task.exact || !measuring_);
        return task.under_way > 0 && (left > -kGrace || !can_go_on);
      };
      if (std::ranges::none_of(active_, is_awaited)) return;
      pipeline_.poll();
    }
  }

  void finals() {
    while (report(true)) {
      for (ActiveTask& task : active_) {
        if (task.search.has_failed() || finalists_under_way_ >= capacity_ * options_.finalists) continue;
        std::vector<Candidate> finalists;
        while (std::optional<Candidate> next =
                   task.search.next_finalist(static_cast<std::size_t>(options_.finalists)))
          finalists.push_back(std::move(*next));
        if (!finalists.empty()) start(task, std::move(finalists), true);
      }
      if (finalists_under_way_ == 0) return;
      pipeline_.poll();
    }
  }

  /// False once the run is interrupted.
  bool report(bool in_finals) {
    log_.commit_if_due();
    if (interrupted_ || !options_.on_progress) return !interrupted_;
    TuneProgress progress{
        .trials = finished_, .tasks = tasks_.size(), .elapsed = elapsed(), .in_finals = in_finals};
    for (std::size_t i = 0; const ActiveTask& task : active_) {
      const TaskProgress& state = task.search.progress();
      progress.tasks_with_a_time += state.best_us ? 1 : 0;
      if (tasks_[i++].is_alternative) continue;
      progress.total_us += static_cast<double>(state.count) * state.best_us.value_or(0);
    }
    const double planned =
        static_cast<double>(trials_) * static_cast<double>(tasks_.size()) - static_cast<double>(resumed_);
    const double by_trials = static_cast<double>(finished_) / std::max(planned, 1.0);
    progress.fraction =
        std::min(1.0, std::max(by_trials, options_.time ? progress.elapsed / *options_.time : 0));
    interrupted_ = !options_.on_progress(progress);
    return !interrupted_;
  }

  const std::vector<Task>& tasks_;
  TuningLog& log_;
  const TuneOptions& options_;
  bool measuring_;
  int capacity_;
  std::int64_t trials_ = 0;
  TransferModel transfer_;
  /// Callbacks hold references to these, which a deque keeps valid.
  std::deque<ActiveTask> active_;
  TrialPipeline pipeline_;
  Plateau plateau_;
  int under_way_ = 0;
  int finalists_under_way_ = 0;
  std::int64_t finished_ = 0;
  std::int64_t resumed_ = 0;
  bool interrupted_ = false;
};

}  // namespace

void adopt_default_budget(const Tunable& tunable, TuneOptions& options) {
  const std::optional<TuningBudget> budget = tunable.default_budget();
  if (!budget || options.trials || options.time) return;
  if (budget->seconds) options.time = Seconds(*budget->seconds);
  // No cost model ranks such a space, so it takes the full number of trials even where times are predicted.
  const bool is_unlimited = budget->seconds || options.search.strategy == StrategyKind::Exhaustive;
  options.trials = budget->trials.value_or(is_unlimited ? INT64_MAX : kDefaultMeasuredTrials);
}

TuneResult tune(const std::vector<Task>& tasks, MeasurementContext measurement, TuningLog& log,
                const TuneOptions& options) {
  return Run(tasks, std::move(measurement), log, options).finish();
}

}  // namespace kernfit
