#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/tune/task_search.h"

namespace kernfit {
namespace {

using WantedKnobs = std::map<std::string, double>;

constexpr std::size_t kMostConfigs = 3;
constexpr int kMostSteps = 2000;

/// For each family, the tiling in its knobs.
std::map<std::string, WantedKnobs> wanted_knobs(const Config& tiling) {
  const auto size = [&](const char* key) {
    const auto found = tiling.find(key);
    const auto* value = found != tiling.end() ? std::get_if<std::int64_t>(&found->second) : nullptr;
    return value != nullptr ? std::max(1.0, static_cast<double>(*value)) : 1;
  };
  const double row_threads = size("threads_p") * size("threads_q");
  const double thread_rows = size("thread_p") * size("thread_q");
  const double rows = row_threads * thread_rows;
  const double columns = size("threads_k") * size("thread_k");
  // Our threads take channels in fours, so fewer of them span the same tile.
  const double thread_columns = std::max(4.0, size("thread_k"));
  return {{"simt",
           {{"thread_m", thread_rows},
            {"threads_m", row_threads},
            {"thread_n", thread_columns},
            {"threads_n", columns / thread_columns},
            {"thread_depth", size("terms")}}},
          {"mma",
           {{"warp_m", std::min(rows, 32.0)},
            {"warps_m", rows / 32},
            {"warp_n", std::min(columns, 32.0)},
            {"warps_n", columns / 32},
            {"warp_depth", size("terms") / 16}}},
          {"depthwise",
           {{"thread_p", size("thread_p")},
            {"thread_q", size("thread_q")},
            {"thread_c", size("thread_k")},
            {"threads", row_threads * size("threads_k")}}}};
}

/// Searches outwards from the wanted values. A knob without one starts at its lowest value.
std::optional<Config> nearest(const Space& space, const WantedKnobs& wanted) {
  // For each knob, its values with their distances, the nearest first.
  std::vector<std::vector<std::pair<double, std::int64_t>>> choices;
  for (const Knob& knob : space.knobs) {
    auto& ranked = choices.emplace_back();
    const auto wish = wanted.find(knob.name);
    for (const std::int64_t value : knob.values) {
      ranked.emplace_back(wish != wanted.end()
                              ? std::abs(std::log2(static_cast<double>(value) / wish->second))
                              : static_cast<double>(ranked.size()),
                          value);
    }
    std::ranges::sort(ranked);
  }
  std::set<std::pair<double, std::vector<std::size_t>>> open = {
      {0, std::vector<std::size_t>(choices.size())}};
  for (int step = 0; step < kMostSteps && !open.empty(); ++step) {
    const auto [distance, ranks] = std::move(open.extract(open.begin()).value());
    std::vector<std::int64_t> values(ranks.size());
    for (std::size_t i = 0; i < ranks.size(); ++i) values[i] = choices[i][ranks[i]].second;
    if (space.estimate(values)) return space.config_of(values);
    // Each point has one predecessor, since no knob before the last that has moved may move.
    for (std::size_t i = ranks.size(); i-- > 0;) {
      std::vector<std::size_t> next = ranks;
      if (++next[i] < choices[i].size())
        open.emplace(distance + choices[i][next[i]].first - choices[i][ranks[i]].first, next);
      if (ranks[i] > 0) break;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Config> starting_configs(const std::vector<Start>& starts, const std::vector<Space>& spaces) {
  std::vector<Config> configs;
  for (const Start& start : starts) {
    if (start.tiling.empty()) continue;
    const std::map<std::string, WantedKnobs> wanted = wanted_knobs(start.tiling);
    for (const Space& space : spaces) {
      if (!wanted.contains(space.family) || configs.size() == kMostConfigs) continue;
      const std::optional<Config> config = nearest(space, wanted.at(space.family));
      if (config && std::ranges::count(configs, *config) == 0) configs.push_back(*config);
    }
  }
  return configs;
}

}  // namespace kernfit
