// prediction_error LOG: how well the analytic model predicts a log's measured trials, alone and with what
// XGBoost learns from the log's other shapes.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/target_catalog.h"
#include "kernels/ops/operation.h"
#include "search/time_model.h"
#include "tuner/log/tuning_log.h"

namespace kernfit {
namespace {

constexpr std::size_t kFolds = 8;
constexpr std::size_t kLeastTrials = 10;

struct Trial {
  Space space;
  Point point;
  double time_us = 0;
};

struct Layer {
  std::vector<Trial> trials;
  /// Layers that differ only in their epilogues are left out together.
  std::size_t fold = 0;
};

std::vector<Layer> layers_in(const TuningLog& log) {
  std::vector<Layer> layers;
  std::map<std::string, std::size_t> shapes;
  for (const Record& winner : log.winners({})) {
    const Context& context = winner.context;
    if (context.mode != Mode::Measured || context.workload.starts_with("t1:")) continue;
    Layer layer{.fold = shapes.emplace(context.core_workload, shapes.size()).first->second % kFolds};
    const std::vector<Record> records = log.trials(context);
    for (const Space& space : parse_workload(context.workload)->spaces(find_target(context.target))) {
      for (const Record& record : records) {
        const std::optional<Point> point = space.values_of(record.config);
        if (point && record.time_us() && space.allows(*point))
          layer.trials.push_back({space, *point, record.time_us().value_or(0)});
      }
    }
    if (layer.trials.size() >= kLeastTrials) layers.push_back(std::move(layer));
  }
  return layers;
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

class Score {
 public:
  void add(const Layer& layer, TimeModel& model) {
    // The predicted time, and the measured one.
    std::vector<std::pair<double, double>> times;
    for (const Trial& trial : layer.trials) {
      const double predicted = trial.space.estimate(trial.point).value_or(0) *
                               std::exp(model.log_corrections(trial.space, {&trial.point, 1}).front());
      times.emplace_back(predicted, trial.time_us);
      errors_.push_back(std::abs(predicted / trial.time_us - 1));
    }
    std::ranges::stable_sort(times, {}, &std::pair<double, double>::first);
    const double best = std::ranges::min(times, {}, &std::pair<double, double>::second).second;
    first_picks_.push_back(best / times.front().second);
    trials_to_near_.push_back(static_cast<double>(
        1 + std::ranges::find_if(times, [&](const auto& pair) { return pair.second <= 1.05 * best; }) -
        times.begin()));
  }

  void print(std::string_view name) {
    std::ranges::sort(errors_);
    fmt::print("| {} | {:.1f}% | {:.1f}% | {:.3f} | {:.1f} |\n", name, 100 * errors_[errors_.size() / 2],
               100 * errors_[errors_.size() * 9 / 10], mean(first_picks_), mean(trials_to_near_));
  }

  [[nodiscard]] std::size_t trials() const { return errors_.size(); }

 private:
  std::vector<double> errors_;
  std::vector<double> first_picks_;
  std::vector<double> trials_to_near_;
};

void report(const std::vector<Layer>& layers) {
  if (layers.empty()) throw std::runtime_error("the log holds no layer with enough measured trials");
  Score analytic;
  Score learnt;
  TimeModel untaught;
  for (std::size_t fold = 0; fold < kFolds; ++fold) {
    TimeModel model;
    for (const Layer& layer : layers) {
      if (layer.fold == fold) continue;
      for (const Trial& trial : layer.trials) model.add(trial.space, trial.point, trial.time_us);
    }
    for (const Layer& layer : layers) {
      if (layer.fold != fold) continue;
      analytic.add(layer, untaught);
      learnt.add(layer, model);
    }
  }
  fmt::print("{} trials of {} layers. Picks are among each layer's logged trials.\n\n", analytic.trials(),
             layers.size());
  fmt::print(
      "| Model | Median error | 90th percentile | First pick, as a fraction of the best | Picks to within 5% "
      "|\n|---|---|---|---|---|\n");
  analytic.print("analytic");
  learnt.print("with XGBoost");
}

}  // namespace
}  // namespace kernfit

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: prediction_error LOG");
  kernfit::report(kernfit::layers_in({arguments[1], kernfit::LogAccess::Read}));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
