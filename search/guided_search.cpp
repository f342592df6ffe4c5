#include "search/guided_search.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <utility>

#include "search/ranking.h"

namespace kernfit {
namespace {

constexpr std::size_t kRankedPerSpace = 2000;
/// The measured points that come from the ranking before local moves begin, and how often one does
/// afterwards.
constexpr std::size_t kOpening = 12;
constexpr std::size_t kExploreEvery = 4;
/// How many of the fastest points get local moves.
constexpr std::size_t kLeaders = 3;
/// In log time: what a point pays for lying next to one that was already tried, when exploring.
constexpr double kCrowdingPenalty = 1.0;
/// The weight of the space's mean error against that of nearby measurements.
constexpr double kMeanWeight = 0.05;

struct Point {
  std::size_t space = 0;
  std::vector<std::int64_t> values;
  /// Logarithms of the values, in which doubling a knob is a distance of about one.
  std::vector<float> place;
  double log_estimate = 0;
  bool tried = false;
  /// Over measured points, weighted by nearness: the weights, and the model's errors in log time.
  double weight = 0;
  double weighted_error = 0;
  double nearest_tried = 0;
  std::vector<std::size_t> moves;
};

struct Measured {
  std::size_t point = 0;
  double log_time = 0;
};

double nearness(const Point& left, const Point& right) {
  if (left.space != right.space) return 0;
  float distance = 0;
  for (std::size_t i = 0; i < left.place.size(); ++i) distance += std::abs(left.place[i] - right.place[i]);
  return std::exp(-distance);
}

class GuidedSearch final : public Strategy {
 public:
  GuidedSearch(std::vector<Space> spaces, std::uint64_t seed)
      : spaces_(std::move(spaces)), errors_(spaces_.size()) {
    for (std::size_t space = 0; space < spaces_.size(); ++space) {
      for (RankedPoint& ranked : rank_space(spaces_[space], kRankedPerSpace, seed))
        add(space, std::move(ranked));
    }
  }

  std::optional<Config> propose() override {
    std::erase_if(suggested_, [&](std::size_t index) { return points_[index].tried; });
    std::optional<std::size_t> chosen;
    if (!suggested_.empty()) {
      chosen = suggested_.front();
    } else if (measured_.size() >= kOpening && tried_.size() % kExploreEvery != 0) {
      chosen = best_move();
    }
    if (!chosen) chosen = best_unexplored();
    if (!chosen) return std::nullopt;
    mark_tried(*chosen);
    return spaces_[points_[*chosen].space].config_of(points_[*chosen].values);
  }

  void report(const Config& config, std::optional<double> time_us) override {
    const std::optional<std::size_t> index = find(config);
    if (!index) return;
    mark_tried(*index);
    if (!time_us) return;
    const Measured answer{*index, std::log(*time_us)};
    measured_.insert(std::ranges::upper_bound(measured_, answer.log_time, {}, &Measured::log_time), answer);
    errors_[points_[*index].space].sum += error_of(answer);
    errors_[points_[*index].space].count += 1;
    for (Point& point : points_) learn(point, answer);
  }

  void suggest(const Config& config) override {
    if (const auto index = find(config)) suggested_.push_back(*index);
  }

 private:
  struct Errors {
    double sum = 0;
    double count = 0;
  };

  [[nodiscard]] double error_of(const Measured& answer) const {
    return answer.log_time - points_[answer.point].log_estimate;
  }

  void learn(Point& point, const Measured& answer) const {
    if (point.tried) return;
    const double weight = std::pow(nearness(point, points_[answer.point]), 1.5);
    point.weight += weight;
    point.weighted_error += weight * error_of(answer);
  }

  [[nodiscard]] double expected_log_time(const Point& point) const {
    const Errors& errors = errors_[point.space];
    const double mean = errors.count > 0 ? errors.sum / errors.count : 0;
    return point.log_estimate + (point.weighted_error + kMeanWeight * mean) / (point.weight + kMeanWeight);
  }

  std::size_t add(std::size_t space, RankedPoint ranked) {
    const auto [entry, is_new] = index_.try_emplace({space, ranked.values}, points_.size());
    if (!is_new) return entry->second;
    Point point{
        .space = space, .values = std::move(ranked.values), .log_estimate = std::log(ranked.estimate_us)};
    for (const std::int64_t value : point.values) {
      point.place.push_back(std::log2(std::max(static_cast<float>(value), 0.75F)));
    }
    for (const Measured& answer : measured_) learn(point, answer);
    for (const std::size_t other : tried_) {
      point.nearest_tried = std::max(point.nearest_tried, nearness(point, points_[other]));
    }
    points_.push_back(std::move(point));
    return entry->second;
  }

  std::optional<std::size_t> find(const Config& config) {
    for (std::size_t space = 0; space < spaces_.size(); ++space) {
      auto values = spaces_[space].values_of(config);
      if (!values) continue;
      if (const auto estimate = spaces_[space].estimate(*values))
        return add(space, {std::move(*values), *estimate});
    }
    return std::nullopt;
  }

  void mark_tried(std::size_t index) {
    if (std::exchange(points_[index].tried, true)) return;
    tried_.push_back(index);
    for (Point& point : points_)
      point.nearest_tried = std::max(point.nearest_tried, nearness(point, points_[index]));
  }

  template <class Score>
  std::optional<std::size_t> lowest(const std::vector<std::size_t>& indices, Score score) const {
    std::optional<std::size_t> best;
    double best_score = 0;
    for (const std::size_t index : indices) {
      if (points_[index].tried) continue;
      const double value = score(points_[index]);
      if (best && value >= best_score) continue;
      best = index;
      best_score = value;
    }
    return best;
  }

  [[nodiscard]] std::optional<std::size_t> best_unexplored() const {
    std::vector<std::size_t> all(points_.size());
    std::iota(all.begin(), all.end(), 0);
    return lowest(all, [&](const Point& point) {
      return expected_log_time(point) + kCrowdingPenalty * point.nearest_tried;
    });
  }

  std::optional<std::size_t> best_move() {
    std::vector<std::size_t> moves;
    for (std::size_t rank = 0; rank < std::min(kLeaders, measured_.size()); ++rank) {
      // A deque keeps this reference valid while neighbours are added.
      Point& leader = points_[measured_[rank].point];
      if (leader.moves.empty()) {
        for (RankedPoint& near : neighbours(spaces_[leader.space], leader.values)) {
          leader.moves.push_back(add(leader.space, std::move(near)));
        }
      }
      moves.insert(moves.end(), leader.moves.begin(), leader.moves.end());
    }
    return lowest(moves, [&](const Point& point) { return expected_log_time(point); });
  }

  std::vector<Space> spaces_;
  std::vector<Errors> errors_;
  std::deque<Point> points_;
  std::map<std::pair<std::size_t, std::vector<std::int64_t>>, std::size_t> index_;
  std::vector<std::size_t> tried_;
  std::vector<std::size_t> suggested_;
  /// The fastest first.
  std::vector<Measured> measured_;
};

}  // namespace

std::unique_ptr<Strategy> make_guided_search(std::vector<Space> spaces, std::uint64_t seed) {
  return std::make_unique<GuidedSearch>(std::move(spaces), seed);
}

}  // namespace kernfit
