
#include <algorithm>

#include "core/arithmetic.h"
#include "search/sampler.h"

namespace kernfit {
namespace {

constexpr std::int64_t kSamples = 30000;
constexpr std::size_t kClimbs = 100;

void sample(const Space& space, Random& random, const std::function<void(const Point&)>& visit) {
  std::int64_t size = 1;
  for (const Knob& knob : space.knobs) size = saturating_multiply(size, std::ssize(knob.values));
  Point point(space.knobs.size());
  for (std::int64_t i = 0; i < std::min(size, kSamples); ++i) {
    auto digits = static_cast<std::size_t>(i);
    for (std::size_t k = 0; k < point.size(); ++k) {
      const Point& choices = space.knobs[k].values;
      std::size_t choice = digits % choices.size();
      digits /= choices.size();
      if (size > kSamples) {
        // On a small workload the rules leave only a corner of small values, so some samples lean that way.
        choice = random.below(choices.size());
        for (std::int64_t draw = 0; draw < i % 4; ++draw)
          choice = std::min(choice, random.below(choices.size()));
      }
      point[k] = choices[choice];
    }
    visit(point);
  }
}

}  // namespace

std::vector<Point> rank_space(const Space& space, std::size_t count, Random& random) {
  const std::size_t kept = std::max(count, 2 * kClimbs);
  std::set<std::pair<double, Point>> best;
  const auto offer = [&](const Point& point) {
    const std::optional<double> estimate = space.estimate(point);
    if (!estimate || (best.size() == kept && *estimate > best.rbegin()->first)) return;
    if (!space.conditions.empty() && !space.allows(point)) return;
    best.emplace(*estimate, point);
    if (best.size() > kept) best.erase(std::prev(best.end()));
  };
  sample(space, random, offer);

  std::set<Point> expanded;
  while (expanded.size() < kClimbs) {
    const auto next =
        std::ranges::find_if(best, [&](const auto& ranked) { return !expanded.contains(ranked.second); });
    if (next == best.end()) break;
    std::ranges::for_each(neighbours(space, *expanded.insert(next->second).first, random), offer);
  }
  std::vector<Point> ranked;
  for (auto entry = best.begin(); entry != best.end() && ranked.size() < count; ++entry)
    ranked.push_back(entry->second);
  return ranked;
}

}  // namespace kernfit
