#include "search/guided_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "search/budget.h"
#include "search/ranking.h"

namespace kernfit {
namespace {

/// 1 at `centre` on every knob, and rising with the distance from it.
double bowl(KnobValues values, double centre) {
  double time = 1;
  for (const std::int64_t value : values)
    time += 0.1 * std::abs(std::log2(static_cast<double>(value) / centre));
  return time;
}

Space bowl_space(int knobs) {
  Space space{"bowl", {}, [](KnobValues values) { return std::optional(bowl(values, 16)); }};
  for (int i = 0; i < knobs; ++i)
    space.knobs.push_back({"k" + std::to_string(i), {1, 2, 4, 8, 16, 32, 64, 128, 256, 512}});
  return space;
}

std::vector<Config> trials_of(const Space& space, int count, double true_centre) {
  const auto search = make_guided_search({space}, 7);
  std::vector<Config> trials;
  while (std::ssize(trials) < count) {
    const std::optional<Config> config = search->propose();
    if (!config) break;
    trials.push_back(*config);
    search->report(*config,
                   bowl(space.values_of(*config).value_or(std::vector<std::int64_t>()), true_centre));
  }
  return trials;
}

TEST(Ranking, FindsTheBestEstimateAmongATrillionPoints) {
  EXPECT_EQ(rank_space(bowl_space(12), 1, 0).at(0).values, std::vector<std::int64_t>(12, 16));
}

TEST(GuidedSearch, MovesFromTheModelsBestToTheMeasuredBest) {
  const Space space = bowl_space(4);
  const std::vector<Config> trials = trials_of(space, 150, 32);
  EXPECT_EQ(trials.front(), space.config_of(std::vector<std::int64_t>(4, 16)));
  EXPECT_EQ(std::ranges::count(trials, space.config_of(std::vector<std::int64_t>(4, 32))), 1);
}

TEST(GuidedSearch, TheSameSeedAndAnswersGiveTheSameTrials) {
  EXPECT_EQ(trials_of(bowl_space(7), 40, 4), trials_of(bowl_space(7), 40, 4));
}

TEST(GuidedSearch, ProposesEachAllowedPointOnceAndThenEnds) {
  Space space = bowl_space(2);
  space.estimate = [](KnobValues values) {
    return values[0] <= values[1] ? std::optional(1.0) : std::nullopt;
  };
  const std::vector<Config> trials = trials_of(space, 1000, 4);
  EXPECT_EQ(trials.size(), 55);
  EXPECT_EQ(std::set(trials.begin(), trials.end()).size(), 55);
}

TEST(GuidedSearch, SuggestionsComeFirstUnlessTriedOrForeign) {
  const Space space = bowl_space(1);
  const auto search = make_guided_search({space}, 0);
  const Config tried = space.config_of(std::vector<std::int64_t>{1});
  const Config fresh = space.config_of(std::vector<std::int64_t>{512});
  search->report(tried, std::nullopt);
  for (const Config& config : {Config{{"family", "other"}}, tried, fresh}) search->suggest(config);
  EXPECT_EQ(search->propose(), fresh);
}

TEST(Budget, EveryTaskStartsBeforeHeavyOnesGetMore) {
  EXPECT_LT(turn_of({.count = 1, .trials = 2}), turn_of({.count = 100, .trials = 20, .best_us = 1000}));
  EXPECT_LT(turn_of({.count = 4, .trials = 30, .best_us = 10}),
            turn_of({.count = 1, .trials = 20, .best_us = 10}));
}

}  // namespace
}  // namespace kernfit
