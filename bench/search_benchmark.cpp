// What the search itself costs. Answers are made up, so nothing here says how well it searches.

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <cmath>

#include "core/target_catalog.h"
#include "interop/t1/config_space.h"
#include "kernels/ops/operation.h"
#include "tuner/tune/transfer_model.h"

namespace kernfit {
namespace {

/// Twelve parameters of ten values.
Space trillion_points(const std::vector<std::string>& conditions) {
  JsonArray parameters;
  for (char name = 'a'; name <= 'l'; ++name)
    parameters.push_back(JsonObject{{"Name", std::string(1, name)}, {"Values", "range(1, 11)"}});
  const Json json = {
      {"ConfigurationSpace", {{"TuningParameters", parameters}, {"Conditions", to_json(conditions)}}}};
  return t1::ConfigSpace(t1::Entry(json, "benchmark")).space();
}

const std::vector<std::string> kLoose = {"a * b * c <= 256", "d % e == 0", "f + g > h",
                                         "i * j >= k or l == 1"};
/// About one point in a million keeps these.
const std::vector<std::string> kTight = {"a * b * c * d == 720", "a + e + f + g == 12", "h % a == 0",
                                         "i * j == k * b", "l > i"};

double roughness(const Config& config) {
  double sum = 0;
  for (const auto& [name, value] : config) {
    if (const auto* number = std::get_if<std::int64_t>(&value))
      sum += std::sin(static_cast<double>(*number * name.back()));
  }
  return std::exp(sum / 20);
}

void note_memory(benchmark::State& state) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

void first_trial(benchmark::State& state, const std::vector<std::string>& conditions) {
  while (state.KeepRunning())
    benchmark::DoNotOptimize(make_strategy(StrategyKind::Bayes, {trillion_points(conditions)}, 0)->propose());
  note_memory(state);
}

void choose_for_t1(benchmark::State& state, const std::vector<std::string>& conditions) {
  const auto search = make_strategy(StrategyKind::Bayes, {trillion_points(conditions)}, 0);
  while (state.KeepRunning()) {
    const Config config = search->propose().value_or(Config());
    search->report(config, roughness(config));
  }
  note_memory(state);
}

/// With XGBoost's training and predicting.
void choose_for_layer(benchmark::State& state) {
  const std::vector<Space> spaces =
      parse_workload("conv2d:c=256,h=14,k=256,r=3,pad=1,dtype=f16")->spaces(find_target("h100"));
  TransferModel transfer;
  const auto search = make_strategy(StrategyKind::Bayes, spaces, 0, transfer.correction());
  while (state.KeepRunning()) {
    const Config config = search->propose().value_or(Config());
    const double time_us = 5 * roughness(config);
    search->report(config, time_us);
    transfer.add({.config = config, .outcome = Measurement{time_us}}, spaces);
  }
  note_memory(state);
}

BENCHMARK_CAPTURE(first_trial, loose, kLoose)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(first_trial, tight, kTight)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(choose_for_t1, loose, kLoose)->Iterations(200)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(choose_for_t1, loose, kLoose)->Iterations(2000)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(choose_for_t1, tight, kTight)->Iterations(200)->Unit(benchmark::kMillisecond);
BENCHMARK(choose_for_layer)->Iterations(200)->Unit(benchmark::kMillisecond);
BENCHMARK(choose_for_layer)->Iterations(1000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace kernfit
