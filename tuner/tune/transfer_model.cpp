#include "tuner/tune/transfer_model.h"

#include <algorithm>
#include <cmath>

#include "core/target_catalog.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

// For each task.
constexpr std::size_t kNearestWinners = 6;
constexpr std::size_t kNearestContexts = 32;
/// For the whole run, so that a log of any size opens quickly.
constexpr std::size_t kMostTrialsRead = 30000;

bool is_same_generation(const Target& left, const Target& right) { return left.arch / 10 == right.arch / 10; }

/// The space that allows the config, and its point there.
std::optional<std::pair<const Space*, Point>> locate(const Config& config, std::span<const Space> spaces) {
  for (const Space& space : spaces) {
    std::optional<Point> point = space.values_of(config);
    if (point && space.estimate && space.allows(*point)) return std::pair(&space, std::move(*point));
  }
  return std::nullopt;
}

/// None for a user's kernel, or for a workload of another release.
std::vector<Space> spaces_of(const std::string& workload, const Target& board) {
  try {
    return parse_workload(workload)->spaces(board);
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

TransferModel::TransferModel(const TuningLog& log, Target target) : log_(&log), target_(std::move(target)) {
  for (Record& winner : log.winners({})) {
    if (winner.context.mode != Mode::Measured) continue;
    const auto known = std::ranges::find(known_targets(), winner.context.target, &Target::name);
    const Target* board = known != known_targets().end() ? &*known : nullptr;
    if (winner.context.target == target_.name) board = &target_;
    WorkloadShape shape(winner.context.workload);
    precedents_.push_back({std::move(winner), std::move(shape), board});
  }
}

double TransferModel::distance_to(const Precedent& precedent, const WorkloadShape& shape) const {
  const Target* board = precedent.board;
  const double boards = board == nullptr ? 6
                                         : (is_same_generation(*board, target_) ? 0 : 3) +
                                               std::abs(std::log2(static_cast<double>(board->sm_count) /
                                                                  static_cast<double>(target_.sm_count)));
  return shape.distance_to(precedent.shape) + boards + (board == &target_ ? 0 : 0.2);
}

std::vector<Config> TransferModel::study(const Operation& operation) {
  const WorkloadShape shape(operation.workload());
  std::vector<std::pair<double, std::size_t>> nearest;
  nearest.reserve(precedents_.size());
  for (const Precedent& precedent : precedents_)
    nearest.emplace_back(distance_to(precedent, shape), nearest.size());
  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), kNearestContexts));
  std::vector<Config> winners;
  for (const auto& [distance, index] : nearest) {
    learn(precedents_[index]);
    if (winners.size() < kNearestWinners) winners.push_back(precedents_[index].winner.config);
  }
  return winners;
}

void TransferModel::learn(Precedent& precedent) {
  // Where the estimates err on one generation says little about another.
  if (precedent.is_learnt || precedent.board == nullptr || !is_same_generation(*precedent.board, target_) ||
      learnt_ >= kMostTrialsRead)
    return;
  precedent.is_learnt = true;
  const std::vector<Space> spaces = spaces_of(precedent.winner.context.workload, *precedent.board);
  if (spaces.empty()) return;
  for (const Record& record : log_->trials(precedent.winner.context))
    learn(record, spaces, precedent.board != &target_);
}

void TransferModel::learn(const Record& record, std::span<const Space> spaces, bool foreign) {
  const double time_us = record.time_us().value_or(0);
  const auto found = time_us > 0 ? locate(record.config, spaces) : std::nullopt;
  if (!found) return;
  model_.add(*found->first, found->second, time_us, foreign);
  ++learnt_;
}

void TransferModel::add(const Record& record, std::span<const Space> spaces) {
  if (!record.time_us()) return;
  learn(record, spaces, false);
  Record& leader = leaders_.try_emplace(record.context.core_workload, record).first->second;
  if (record.time_us() < leader.time_us()) leader = record;
}

Correction TransferModel::correction() {
  return [this](const Space& space, std::span<const Point> points) {
    return model_.log_corrections(space, points);
  };
}

std::optional<Config> TransferModel::leader(const std::string& core_workload) const {
  const auto found = leaders_.find(core_workload);
  return found != leaders_.end() ? std::optional(found->second.config) : std::nullopt;
}

bool TransferModel::has_measurements() const {
  return std::ranges::any_of(precedents_, &Precedent::is_learnt);
}

double TransferModel::predict(const Operation& operation, std::span<const Space> spaces, const Config& config,
                              double analytic_us) {
  double time_us = analytic_us;
  if (const auto found = locate(config, spaces))
    time_us *= std::exp(model_.log_corrections(*found->first, {&found->second, 1}).front());
  const std::string workload = operation.workload();
  for (const Precedent& precedent : precedents_) {
    if (precedent.board != &target_ || precedent.winner.context.workload != workload) continue;
    const double best_us = precedent.winner.time_us().value_or(0);
    return config == precedent.winner.config ? best_us : std::max(time_us, std::nextafter(best_us, HUGE_VAL));
  }
  return time_us;
}

}  // namespace kernfit
