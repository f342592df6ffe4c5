#include "tuner/deploy/estimates.h"

#include "tuner/tune/own_kernel.h"

namespace kernfit {
namespace {

constexpr int kMostAttempts = 5000;

}  // namespace

Estimates::Estimates(const Operation& operation, const Target& target, TransferModel& transfer)
    : operation_(operation),
      target_(target),
      ranking_(make_strategy(StrategyKind::Bayes, operation.spaces(target), 0, transfer.correction())) {
  for (const Config& config : transfer.study(operation)) ranking_->favour(config);
  const OwnKernel* own = as_own(operation);
  if (const auto usual = own != nullptr ? own->default_config() : std::nullopt) ranking_->suggest(*usual);
}

Outcome<Candidate> Estimates::next() {
  while (attempts_++ < kMostAttempts) {
    const std::optional<Config> config = ranking_->propose();
    if (!config) break;
    ranking_->skip(*config);
    Candidate candidate = make_candidate(operation_, *config, target_);
    if (std::holds_alternative<Emitted>(candidate.emitted)) return candidate;
    if (!first_rejection_) first_rejection_ = std::get<Rejection>(candidate.emitted);
  }
  return first_rejection_.value_or(reject(Verdict::Constraint, "every config breaks a rule of its space"));
}

}  // namespace kernfit
