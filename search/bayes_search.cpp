#include <algorithm>
#include <cmath>
#include <deque>

#include "search/space_model.h"
#include "search/strategy.h"

namespace kernfit {
namespace {

/// Estimates err more between families than within one. So after the warm-up, each family whose best estimate
/// is within kPlausibleRatio of the best time gets a minimum number of trials.
constexpr std::size_t kWarmUpTrials = 8;
constexpr std::size_t kMinimumTrials = 2;
constexpr double kPlausibleRatio = 1.6;

class BayesSearch final : public Strategy {
 public:
  BayesSearch(std::vector<Space> spaces, std::uint64_t seed, const Correction& correction) {
    for (Space& space : spaces) models_.emplace_back(std::move(space), seed, correction);
  }

  std::optional<Config> propose() override {
    while (!suggested_.empty()) {
      const auto [model, point] = std::move(suggested_.front());
      suggested_.pop_front();
      if (!model->has_tried(point)) return start(*model, point);
    }
    const SearchState now = search_state();
    SpaceModel* chosen = nullptr;
    SpaceModel::Choice best;
    for (SpaceModel& model : models_) {
      std::optional<SpaceModel::Choice> choice = model.choose(now);
      if (choice && lacks_minimum_trials(model, now)) return start(model, choice->point);
      if (!choice || (chosen != nullptr && choice->gain <= best.gain)) continue;
      chosen = &model;
      best = std::move(*choice);
    }
    return chosen != nullptr ? std::optional(start(*chosen, best.point)) : std::nullopt;
  }

  void report(const Config& config, std::optional<double> time_us) override {
    if (const auto found = find(config)) found->first->answer(found->second, time_us);
  }

  void skip(const Config& config) override {
    if (const auto found = find(config)) found->first->skip(found->second);
  }

  void favour(const Config& config) override {
    if (const auto found = find(config)) found->first->favour(found->second);
  }

  bool suggest(const Config& config) override {
    const auto found = find(config);
    if (!found || found->first->has_tried(found->second) || std::ranges::count(suggested_, *found) > 0)
      return false;
    suggested_.push_back(*found);
    return true;
  }

 private:
  using Located = std::pair<SpaceModel*, Point>;

  static Config start(SpaceModel& model, const Point& point) {
    model.start(point);
    return model.space().config_of(point);
  }

  bool lacks_minimum_trials(SpaceModel& model, const SearchState& now) {
    std::size_t trials = 0;
    for (const SpaceModel& each : models_) trials += each.observations().size();
    return trials >= kWarmUpTrials && model.observations().size() < kMinimumTrials &&
           model.least_log_prior() + now.bias < now.best_log_time + std::log(kPlausibleRatio);
  }

  std::optional<Located> find(const Config& config) {
    for (SpaceModel& model : models_) {
      std::optional<Point> point = model.space().values_of(config);
      if (point && model.space().allows(*point)) return Located(&model, std::move(*point));
    }
    return std::nullopt;
  }

  SearchState search_state() {
    std::vector<double> errors;
    double best = HUGE_VAL;
    for (const SpaceModel& model : models_) {
      for (const Observation& seen : model.observations()) {
        if (!seen.log_time) continue;
        errors.push_back(*seen.log_time - seen.log_prior);
        best = std::min(best, *seen.log_time);
      }
    }
    if (errors.empty()) {
      for (SpaceModel& model : models_) best = std::min(best, model.least_log_prior());
      return {0, best};
    }
    const auto middle = errors.begin() + std::ssize(errors) / 2;
    std::ranges::nth_element(errors, middle);
    return {*middle, best};
  }

  /// A deque never moves its elements.
  std::deque<SpaceModel> models_;
  std::deque<Located> suggested_;
};

}  // namespace

std::unique_ptr<Strategy> make_bayes_search(std::vector<Space> spaces, std::uint64_t seed,
                                            const Correction& correction) {
  return std::make_unique<BayesSearch>(std::move(spaces), seed, correction);
}

}  // namespace kernfit
