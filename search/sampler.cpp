#include "search/sampler.h"

#include <algorithm>
#include <numeric>

namespace kernfit {
namespace {

constexpr std::int64_t kEffortForASample = 1'000'000;
/// As much as reading a T1 file spends on its first point, and then some.
constexpr std::int64_t kEffortForAPoint = 100'000'000;
constexpr int kMostRepeats = 500;

constexpr std::size_t kMostValuesOfAKnob = 32;
constexpr std::size_t kMostPairs = 48;

Group everything(const Space& space) {
  Group group{std::vector<std::size_t>(space.knobs.size())};
  std::iota(group.knobs.begin(), group.knobs.end(), 0);
  for (const Condition& condition : space.conditions) group.conditions.push_back(&condition);
  return group;
}

/// The values that lie these many places from `value`, as far as there are such.
Point values_around(const Knob& knob, std::int64_t value, const std::vector<std::ptrdiff_t>& distances) {
  const std::ptrdiff_t place = std::ranges::lower_bound(knob.values, value) - knob.values.begin();
  Point values;
  for (const std::ptrdiff_t distance : distances) {
    for (const std::ptrdiff_t other : {place - distance, place + distance}) {
      if (other >= 0 && other < std::ssize(knob.values))
        values.push_back(knob.values[static_cast<std::size_t>(other)]);
    }
  }
  return values;
}

Point other_values(const Knob& knob, std::int64_t value) {
  if (knob.values.size() <= kMostValuesOfAKnob) return knob.values;
  std::vector<std::ptrdiff_t> distances = {1};
  while (distances.back() < std::ssize(knob.values))
    distances.push_back(distances.back() + 1 + distances.back() / 2);
  return values_around(knob, value, distances);
}

}  // namespace

Sampler::Sampler(const Space& space)
    : space_(space),
      groups_(groups_of(space.knobs, space.conditions)),
      walk_(space.knobs, everything(space)) {}

std::optional<Point> Sampler::draw_one(Random& random, std::int64_t& effort) const {
  Point point(space_.knobs.size());
  while (effort > 0) {
    for (const Group& group : groups_) {
      if (!draw_group(space_.knobs, group, random, effort, point)) return std::nullopt;
    }
    if (!space_.estimate || space_.estimate(point)) return point;
  }
  return std::nullopt;
}

std::vector<Point> Sampler::draw(std::size_t count, Random& random) const {
  std::vector<Point> points;
  for (std::int64_t effort = kEffortForASample; points.size() < count;) {
    std::optional<Point> point = draw_one(random, effort);
    if (!point) break;
    points.push_back(std::move(*point));
  }
  return points;
}

std::optional<Point> Sampler::draw_new(const std::set<Point>& taken, Random& random) {
  // Either way may be far the quicker one, so they take turns.
  for (std::int64_t allowance = kEffortForASample / 4; allowance < kEffortForAPoint && !walk_.has_ended();
       allowance *= 2) {
    std::int64_t effort = allowance;
    for (int repeats = 0; repeats < kMostRepeats; ++repeats) {
      std::optional<Point> point = draw_one(random, effort);
      if (!point) break;
      if (!taken.contains(*point)) return point;
    }
    if (std::optional<Point> point = walk_on(taken, allowance)) return point;
  }
  return std::nullopt;
}

std::optional<Point> Sampler::next_new(const std::set<Point>& taken) {
  return walk_on(taken, kEffortForAPoint);
}

std::optional<Point> Sampler::walk_on(const std::set<Point>& taken, std::int64_t effort) {
  while (std::optional<Point> point = walk_.next(effort)) {
    if (!taken.contains(*point) && (!space_.estimate || space_.estimate(*point))) return point;
  }
  return std::nullopt;
}

std::vector<Point> neighbours(const Space& space, const Point& point, Random& random) {
  std::vector<Point> points;
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  std::vector<Point> steps;
  Point moved = point;
  for (std::size_t knob = 0; knob < point.size(); ++knob) {
    for (const std::int64_t value : other_values(space.knobs[knob], point[knob])) {
      moved[knob] = value;
      if (value != point[knob] && space.allows(moved)) points.push_back(moved);
    }
    moved[knob] = point[knob];
    steps.push_back(values_around(space.knobs[knob], point[knob], {1}));
    for (std::size_t other = 0; other < knob; ++other) {
      if (!steps[knob].empty() && !steps[other].empty()) pairs.emplace_back(other, knob);
    }
  }
  if (pairs.size() > kMostPairs) {
    random.shuffle(pairs);
    pairs.resize(kMostPairs);
  }
  for (const auto& [first, second] : pairs) {
    for (const std::int64_t one : steps[first]) {
      for (const std::int64_t two : steps[second]) {
        moved[first] = one;
        moved[second] = two;
        if (space.allows(moved)) points.push_back(moved);
      }
    }
    moved = point;
  }
  return points;
}

}  // namespace kernfit
