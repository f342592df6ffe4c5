#include "search/ranking.h"

#include <algorithm>
#include <random>
#include <set>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

constexpr std::int64_t kSamples = 60000;
constexpr std::size_t kClimbs = 150;

using Values = std::vector<std::int64_t>;

void keep_if_allowed(const Space& space, const Values& values, std::vector<RankedPoint>& points) {
  if (const auto estimate = space.estimate(values)) points.push_back({values, *estimate});
}

std::vector<RankedPoint> sample(const Space& space, std::uint64_t seed) {
  std::int64_t size = 1;
  for (const Knob& knob : space.knobs) size = saturating_multiply(size, std::ssize(knob.values));
  std::mt19937_64 random(seed);
  std::vector<RankedPoint> points;
  Values values(space.knobs.size());
  for (std::int64_t i = 0; i < std::min(size, kSamples); ++i) {
    auto digits = static_cast<std::size_t>(i);
    for (std::size_t k = 0; k < values.size(); ++k) {
      const Values& choices = space.knobs[k].values;
      std::size_t choice = digits % choices.size();
      digits /= choices.size();
      if (size > kSamples) {
        // On a small workload the rules leave only a corner of small values, so some samples lean that way.
        choice = random() % choices.size();
        for (std::int64_t draw = 0; draw < i % 4; ++draw)
          choice = std::min<std::size_t>(choice, random() % choices.size());
      }
      values[k] = choices[choice];
    }
    keep_if_allowed(space, values, points);
  }
  return points;
}

Values adjacent_values(const Knob& knob, std::int64_t value) {
  const auto place = std::ranges::lower_bound(knob.values, value);
  Values adjacent;
  if (place != knob.values.begin()) adjacent.push_back(*(place - 1));
  if (place + 1 != knob.values.end()) adjacent.push_back(*(place + 1));
  return adjacent;
}

}  // namespace

std::vector<RankedPoint> neighbours(const Space& space, KnobValues values) {
  std::vector<RankedPoint> points;
  Values moved(values.begin(), values.end());
  for (std::size_t first = 0; first < moved.size(); ++first) {
    const Values steps = adjacent_values(space.knobs[first], values[first]);
    // A knob of a few choices may have no order, so one knob alone tries them all.
    for (const std::int64_t value :
         space.knobs[first].values.size() <= 4 ? space.knobs[first].values : steps) {
      moved[first] = value;
      if (value != values[first]) keep_if_allowed(space, moved, points);
    }
    // Knobs multiply, so a good move often raises one and lowers another.
    for (std::size_t second = first + 1; second < moved.size(); ++second) {
      for (const std::int64_t other : adjacent_values(space.knobs[second], values[second])) {
        moved[second] = other;
        for (const std::int64_t value : steps) {
          moved[first] = value;
          keep_if_allowed(space, moved, points);
        }
      }
      moved[second] = values[second];
    }
    moved[first] = values[first];
  }
  return points;
}

std::vector<RankedPoint> rank_space(const Space& space, std::size_t count, std::uint64_t seed) {
  const auto order = [](const RankedPoint& left, const RankedPoint& right) {
    return std::tie(left.estimate_us, left.values) < std::tie(right.estimate_us, right.values);
  };
  std::set<RankedPoint, decltype(order)> best(order);
  const auto offer = [&](std::vector<RankedPoint> points) {
    for (RankedPoint& point : points) {
      best.insert(std::move(point));
      if (best.size() > std::max(count, 2 * kClimbs)) best.erase(std::prev(best.end()));
    }
  };
  offer(sample(space, seed));

  std::set<Values> expanded;
  while (expanded.size() < kClimbs) {
    const auto next = std::ranges::find_if(
        best, [&](const RankedPoint& point) { return !expanded.contains(point.values); });
    if (next == best.end()) break;
    offer(neighbours(space, *expanded.insert(next->values).first));
  }
  std::vector<RankedPoint> ranked(best.begin(), best.end());
  ranked.resize(std::min(count, ranked.size()));
  return ranked;
}

}  // namespace kernfit
