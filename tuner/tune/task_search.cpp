#include "tuner/tune/task_search.h"

#include <algorithm>

#include "search/guided_search.h"
#include "tuner/tune/starting_points.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostSeeds = 4;
/// A task for which nothing fits, such as one larger than the board's memory, ends after this many in a row.
constexpr int kMostRejectionsInARow = 500;

bool belongs(const Config& config, const std::vector<Space>& spaces) {
  return std::ranges::any_of(spaces, [&](const Space& space) { return space.values_of(config).has_value(); });
}

/// Another program may have held the memory, so such a trial is worth another try in a later run.
bool ran_out_of_memory(const Record& record) {
  const auto* rejection = std::get_if<Rejection>(&record.outcome);
  return rejection != nullptr && rejection->findings.front().resource == Resource::DeviceMemory;
}

}  // namespace

TaskSearch::TaskSearch(Task task, Context context, Target target, TuningLog& log,
                       const SearchOptions& options)
    : task_(std::move(task)),
      context_(std::move(context)),
      target_(std::move(target)),
      log_(log),
      strategy_(make_guided_search(operation().spaces(target_), options.seed)),
      progress_{.count = task_.count} {
  resume();
  std::vector<Record> related = log_.related_winners(context_);
  related.resize(std::min(related.size(), kMostSeeds));
  for (const Record& record : related) strategy_->suggest(record.config);
  for (const Config& config :
       starting_configs(log_.starts(context_.core_workload), operation().spaces(target_)))
    strategy_->suggest(config);
}

void TaskSearch::resume() {
  const std::vector<Space> spaces = operation().spaces(target_);
  for (Record& record : log_.trials(context_)) {
    if (!belongs(record.config, spaces) || ran_out_of_memory(record)) continue;
    const Candidate today = make_candidate(operation(), record.config, target_);
    if (today.source_hash != record.source_hash) continue;
    if (std::holds_alternative<Emitted>(today.emitted)) ++progress_.trials;
    started_.insert(record.source_hash);
    strategy_->report(record.config, record.time_us());
    remember(std::move(record));
  }
}

void TaskSearch::remember(Record record) {
  if (const auto time = record.time_us())
    progress_.best_us = std::min(*time, progress_.best_us.value_or(*time));
  if (const auto* rejection = std::get_if<Rejection>(&record.outcome);
      rejection != nullptr && !first_rejection_) {
    first_rejection_ = rejection->findings.front();
  }
  records_[record.source_hash] = std::move(record);
}

std::optional<Candidate> TaskSearch::next_trial() {
  for (int rejected = 0; rejected < kMostRejectionsInARow;) {
    const std::optional<Config> config = strategy_->propose();
    if (!config) break;
    Candidate candidate = make_candidate(operation(), *config, target_);
    // Two configs can give one kernel.
    if (!started_.insert(candidate.source_hash).second) continue;
    if (std::holds_alternative<Emitted>(candidate.emitted)) {
      ++progress_.trials;
      return candidate;
    }
    finish(candidate, std::get<Rejection>(candidate.emitted), "", false);
    ++rejected;
  }
  return std::nullopt;
}

std::optional<Candidate> TaskSearch::next_finalist(std::size_t count) {
  const Record* fastest = nullptr;
  std::size_t standing = 0;
  for (const auto& [hash, record] : records_) {
    if (!record.time_us()) continue;
    if (finalists_.contains(hash)) {
      ++standing;
    } else if (fastest == nullptr || record.time_us() < fastest->time_us()) {
      fastest = &record;
    }
  }
  if (fastest == nullptr || standing >= count) return std::nullopt;
  finalists_.insert(fastest->source_hash);
  return make_candidate(operation(), fastest->config, target_);
}

void TaskSearch::finish(const Candidate& candidate, Outcome<Measurement> outcome, const std::string& cubin,
                        bool finalist) {
  Record record{context_, candidate.source_hash, candidate.config, std::move(outcome)};
  const std::optional<double> time = record.time_us();
  record.confirmed = finalist && time;
  // The best so far is stored whole, so that a run that is killed still leaves a winner.
  if (time && (finalist || !progress_.best_us || time < progress_.best_us)) {
    const auto& emitted = std::get<Emitted>(candidate.emitted);
    const StoredKernel kernel{candidate.schedule, emitted.plan, emitted.source, cubin};
    log_.add(record, &kernel);
  } else {
    log_.add(record);
  }
  if (!finalist) strategy_->report(record.config, time);
  remember(std::move(record));
}

TaskResult TaskSearch::result() const {
  TaskResult result{task_, log_.winner(context_)};
  for (const auto& entry : records_) ++result.verdicts[entry.second.verdict()];
  if (!result.best) result.cause = failure_ ? failure_ : first_rejection_;
  return result;
}

}  // namespace kernfit
