#include "tuner/tune/task_search.h"

#include <algorithm>

#include "core/text.h"
#include "measure/compile/compiler.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostSeeds = 4;
/// Layers that differ only in their epilogues try each other's best configs this often.
constexpr std::int64_t kTrialsBetweenSiblingChecks = 8;
/// The fastest configs often lie just inside a limit, so what the verifier rejects for free is not held
/// against its neighbours, until this many in a row show that the search is lost beyond one.
constexpr int kRejectionsIgnored = 12;
/// A task for which nothing fits, such as one larger than the board's memory, ends after this many in a row.
constexpr int kMostRejectionsInARow = 500;

std::vector<Space> among(std::vector<Space> spaces, const std::vector<std::string>& families) {
  const auto is_other = [&](const Space& space) { return std::ranges::count(families, space.family) == 0; };
  if (!std::ranges::all_of(spaces, is_other)) std::erase_if(spaces, is_other);
  return spaces;
}

/// Whether the machine, and not the candidate, may have been at fault.
bool is_worth_another_try(const Record& record, const TimeLimits& limits) {
  const auto* rejection = std::get_if<Rejection>(&record.outcome);
  if (rejection == nullptr) return false;
  const Finding& cause = rejection->findings.front();
  if (cause.verdict == Verdict::Timeout) {
    const Seconds now = cause.message.starts_with(kCompileTimeout) ? limits.compile : limits.trial;
    return now.count() > parse_number(between(cause.message, "within ", " s")).value_or(HUGE_VAL);
  }
  return cause.resource == Resource::DeviceMemory ||
         (cause.verdict == Verdict::CompileError && blames_the_machine(cause.message));
}

}  // namespace

RankedSpaces::RankedSpaces(const Tunable& tunable, const Target& target, const Correction& correction,
                           const SearchOptions& options)
    : spaces(among(tunable.spaces(target), options.families)),
      strategy(make_strategy(options.strategy, spaces, options.seed, correction)) {}

TaskSearch::TaskSearch(Task task, Context context, Target target, TuningLog& log, TransferModel& transfer,
                       RankedSpaces ranked, const TimeLimits& limits)
    : task_(std::move(task)),
      context_(std::move(context)),
      target_(std::move(target)),
      log_(log),
      transfer_(transfer),
      spaces_(std::move(ranked.spaces)),
      strategy_(std::move(ranked.strategy)),
      progress_{.count = task_.count} {
  if (context_.mode != Mode::Replayed) {
    for (const Config& config : transfer_.learn_from_log(tunable())) strategy_->favour(config);
    resume(limits);
    seed();
  }
  if (const auto config = tunable().default_config()) strategy_->suggest(*config);
}

bool TaskSearch::only_ranks() const {
  return context_.mode == Mode::Predicted &&
         std::ranges::all_of(spaces_, [](const Space& space) { return static_cast<bool>(space.estimate); });
}

void TaskSearch::resume(const TimeLimits& limits) {
  log_.drop_damaged_trials(context_);
  if (context_.mode == Mode::Predicted && transfer_.has_measurements()) {
    // Earlier predictions may predate the log's measurements. Only their winner can still win, so that alone
    // is predicted again.
    if (const std::optional<Record> winner = log_.winner(context_)) strategy_->suggest(winner->config);
    return;
  }
  for (Record& record : log_.trials(context_)) {
    const std::optional<Candidate> today = regenerate(record, tunable(), spaces_, target_);
    if (!today) continue;
    if (is_worth_another_try(record, limits)) {
      strategy_->suggest(record.config);
      continue;
    }
    const bool was_trial = std::holds_alternative<Emitted>(today->emitted);
    // The verifier passes it, so the board's server refused it, and the server may have been updated since.
    if (was_trial && record.verdict() == Verdict::Unsupported) continue;
    progress_.trials += was_trial ? 1 : 0;
    started_.insert(record.source_hash);
    was_trial && !only_ranks() ? strategy_->report(record.config, record.time_us())
                               : strategy_->skip(record.config);
    remember(std::move(record));
  }
}

void TaskSearch::seed() {
  std::size_t seeds = 0;
  for (const Record& record : log_.related_winners(context_)) {
    if (record.context.mode != Mode::Predicted && strategy_->suggest(record.config) && ++seeds == kMostSeeds)
      break;
  }
  for (const Config& config : starting_configs(log_.starts(context_.core_workload), spaces_))
    strategy_->suggest(config);
}

const Record& TaskSearch::remember(Record record) {
  if (const auto time = record.time_us()) progress_.note(*time);
  if (const auto* rejection = std::get_if<Rejection>(&record.outcome)) {
    // Some configs overflow in most spaces, so any other cause says more.
    const auto is_overflow = [](Verdict verdict) { return verdict == Verdict::ResourceOverflow; };
    if (!first_rejection_ || (is_overflow(first_rejection_->verdict) && !is_overflow(record.verdict())))
      first_rejection_ = rejection->findings.front();
  }
  Record& kept = records_[record.source_hash];
  return kept = std::move(record);
}

std::optional<Candidate> TaskSearch::next_trial() {
  if (is_near_roofline(progress_)) return std::nullopt;
  if (progress_.trials >= next_sibling_check_) {
    next_sibling_check_ = progress_.trials + kTrialsBetweenSiblingChecks;
    if (const auto leader = transfer_.leader(context_.core_workload)) strategy_->suggest(*leader);
  }
  for (int rejected = 0; rejected < kMostRejectionsInARow;) {
    const std::optional<Config> config = strategy_->propose();
    if (!config) break;
    Candidate candidate = make_candidate(tunable(), *config, target_);
    // Two configs can give one kernel.
    const bool is_new = started_.insert(candidate.source_hash).second;
    if (is_new && std::holds_alternative<Emitted>(candidate.emitted)) {
      if (only_ranks()) strategy_->skip(*config);
      ++progress_.trials;
      return candidate;
    }
    if (is_new) {
      const Record record{context_, candidate.source_hash, *config, std::get<Rejection>(candidate.emitted)};
      log_.stage(record);
      remember(record);
      ++rejected;
    }
    const bool is_lost = is_new && rejected > kRejectionsIgnored;
    is_lost ? strategy_->report(*config, std::nullopt) : strategy_->skip(*config);
  }
  return std::nullopt;
}

std::optional<Candidate> TaskSearch::next_finalist(std::size_t count) {
  const Record* fastest = nullptr;
  std::size_t confirmed = 0;
  for (const auto& [hash, record] : records_) {
    if (!record.time_us()) continue;
    if (finalists_.contains(hash)) {
      ++confirmed;
    } else if (fastest == nullptr || record.time_us() < fastest->time_us()) {
      fastest = &record;
    }
  }
  if (fastest == nullptr || confirmed >= count) return std::nullopt;
  finalists_.insert(fastest->source_hash);
  return make_candidate(tunable(), fastest->config, target_);
}

const Record& TaskSearch::finish(const Candidate& candidate, Outcome<Measurement> outcome,
                                 const VerifiedBinary* binary, bool finalist) {
  if (auto* predicted = std::get_if<Measurement>(&outcome);
      predicted != nullptr && context_.mode == Mode::Predicted)
    predicted->time_us = transfer_.predict(tunable(), spaces_, candidate.config, predicted->time_us);
  Record record{context_, candidate.source_hash, candidate.config, std::move(outcome)};
  const std::optional<double> time = record.time_us();
  record.confirmed = finalist && time;
  // The best so far is stored whole, so that a run that is killed still leaves a winner.
  if (time && (finalist || !progress_.best_us || time < progress_.best_us)) {
    const auto& emitted = std::get<Emitted>(candidate.emitted);
    // A binary's plan names the kernel's symbol, which for a user kernel is known only after compiling.
    const StoredKernel kernel{tunable().schedule_text(candidate.config),
                              binary != nullptr ? binary->plan() : emitted.plan, emitted.source,
                              binary != nullptr ? binary->binary().cubin : ""};
    log_.stage(record, kernel);
  } else {
    log_.stage(record);
  }
  if (!finalist && !only_ranks()) strategy_->report(record.config, time);
  if (!finalist && context_.mode == Mode::Measured) transfer_.add(record, spaces_);
  return remember(std::move(record));
}

std::optional<Record> TaskSearch::best() const {
  if (context_.mode != Mode::Replayed) return log_.winner(context_);
  // The log may hold a longer replay with the same seed.
  for (const auto& [hash, record] : records_) {
    if (record.time_us() && record.time_us() == progress_.best_us) return record;
  }
  return std::nullopt;
}

TaskResult TaskSearch::result() const {
  TaskResult result{task_, best()};
  for (const auto& entry : records_) ++result.verdicts[entry.second.verdict()];
  if (!result.best) result.cause = failure_ ? failure_ : first_rejection_;
  if (spaces_.empty()) {
    result.cause = {Verdict::Unsupported, fmt::format("none of its kernel families runs on {}", target_.name),
                    "tune its layers one by one, or in a type that the board's tensor cores take"};
  }
  result.is_near_roofline = is_near_roofline(progress_);
  return result;
}

}  // namespace kernfit
