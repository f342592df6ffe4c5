#include "tuner/tune/transfer_model.h"

#include <algorithm>
#include <cmath>

#include "core/target_catalog.h"
#include "kernels/ops/operation.h"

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

}  // namespace

TransferModel::TransferModel(const TuningLog& log, Target target) : log_(&log), target_(std::move(target)) {
  for (Record& winner : log.winners({})) {
    if (winner.context.mode != Mode::Measured) continue;
    const auto known = std::ranges::find(known_targets(), winner.context.target, &Target::name);
    const Target* board = known != known_targets().end() ? &*known : nullptr;
    if (winner.context.target == target_.name) board = &target_;
    WorkloadShape shape(winner.context.workload);
    logged_.push_back({std::move(winner), std::move(shape), board});
  }
}

double TransferModel::distance_to(const LoggedContext& logged, const WorkloadShape& shape) const {
  const Target* board = logged.board;
  const double boards = board == nullptr ? 6
                                         : (is_same_generation(*board, target_) ? 0 : 3) +
                                               std::abs(std::log2(static_cast<double>(board->sm_count) /
                                                                  static_cast<double>(target_.sm_count)));
  return shape.distance_to(logged.shape) + boards + (board == &target_ ? 0 : 0.2);
}

std::vector<Config> TransferModel::learn_from_log(const Tunable& tunable) {
  const WorkloadShape shape(tunable.workload());
  std::vector<std::pair<double, std::size_t>> nearest;
  nearest.reserve(logged_.size());
  for (const LoggedContext& logged : logged_)
    nearest.emplace_back(distance_to(logged, shape), nearest.size());
  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), kNearestContexts));
  std::vector<Config> winners;
  for (const auto& [distance, index] : nearest) {
    learn(logged_[index]);
    if (winners.size() < kNearestWinners) winners.push_back(logged_[index].winner.config);
  }
  return winners;
}

void TransferModel::learn(LoggedContext& logged) {
  // Where the estimates err on one generation says little about another.
  if (logged.is_learnt || logged.board == nullptr || !is_same_generation(*logged.board, target_) ||
      learnt_ >= kMostTrialsRead)
    return;
  logged.is_learnt = true;
  const OperationPtr operation = try_parse_workload(logged.winner.context.workload);
  if (!operation) return;
  const std::vector<Space> spaces = operation->spaces(*logged.board);
  for (const Record& record : log_->trials(logged.winner.context))
    learn(record, spaces, logged.board != &target_);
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
  return std::ranges::any_of(logged_, &LoggedContext::is_learnt);
}

double TransferModel::predict(const Tunable& tunable, std::span<const Space> spaces, const Config& config,
                              double analytic_us) {
  double time_us = analytic_us;
  if (const auto found = locate(config, spaces))
    time_us *= std::exp(model_.log_corrections(*found->first, {&found->second, 1}).front());
  const std::string& workload = tunable.workload();
  for (const LoggedContext& logged : logged_) {
    if (logged.board != &target_ || logged.winner.context.workload != workload) continue;
    const double best_us = logged.winner.time_us().value_or(0);
    return config == logged.winner.config ? best_us : std::max(time_us, std::nextafter(best_us, HUGE_VAL));
  }
  return time_us;
}

}  // namespace kernfit
