#pragma once

#include <map>

#include "search/embedding.h"
#include "search/sampler.h"
#include "search/strategy.h"
#include "search/targets.h"

namespace kernfit {

/// What the trials of all of a task's spaces say together.
struct SearchState {
  /// The median error of the prior, in log time.
  double bias = 0;
  /// The best so far or, before there is one, the best that is expected.
  double best_log_time = 0;
};

/// What a task's trials have taught about one of its spaces, and the pool of points that may come next.
///
/// The pool evolves: promising points bring in their neighbours, and at each refit the least promising give
/// way to fresh ones. So the cost of a choice does not depend on the size of the space.
class SpaceModel {
 public:
  struct Choice {
    Point point;
    /// The expected improvement, times the chance that the trial does not fail.
    float gain = 0;
  };

  SpaceModel(Space space, std::uint64_t seed, Correction correction);
  SpaceModel(const SpaceModel&) = delete;
  SpaceModel& operator=(const SpaceModel&) = delete;

  [[nodiscard]] const Space& space() const { return space_; }
  [[nodiscard]] const std::vector<Observation>& observations() const { return observations_; }
  [[nodiscard]] bool has_tried(const Point& point) const { return tried_.contains(point); }
  double least_log_prior();

  /// Nothing when the space is used up.
  std::optional<Choice> choose(const SearchState& state);
  void start(const Point& point);
  // `answer` and `skip` also take a point that was not started.
  void answer(const Point& point, std::optional<double> time_us);
  void skip(const Point& point);
  /// Lowers its prior a little, in a space that has estimates.
  void favour(const Point& point);

 private:
  struct Candidate {
    Point point;
    float log_prior = 0;
    /// Below zero once it is tried.
    float gain = 0;
  };

  [[nodiscard]] bool has_estimates() const { return static_cast<bool>(space_.estimate); }
  [[nodiscard]] bool is_sampling_at_random() const;
  [[nodiscard]] std::vector<double> log_priors(std::span<const Point> points) const;
  [[nodiscard]] Targets targets(const SearchState& state) const;
  /// 1 for each modelled trial that failed, and 0 for one that did not.
  [[nodiscard]] Targets failures() const;
  [[nodiscard]] std::vector<std::size_t> fastest_first() const;
  std::vector<Point> fresh_points();
  std::optional<Choice> any_new();
  void retire(const Point& point);

  void refit(const SearchState& state);
  void refill_pool();
  void pool(std::vector<Point> points);
  void expand(std::span<const Point> points);
  void expand_leaders();
  void score(std::size_t first, float best, const SearchState& state);

  Space space_;
  Correction correction_;
  Random random_;
  Sampler sampler_;
  /// The best points by the estimate or, in a space without one, a random sample.
  std::vector<Point> initial_points_;
  Embedding embedding_;
  GaussianProcess process_;
  /// Computed on first use, since other tasks may add to the correction until the first choice.
  std::optional<double> least_log_prior_;

  std::vector<Observation> observations_;
  std::set<Point> tried_;
  std::set<Point> favoured_;
  /// A random point that was offered, and is offered again until it is tried.
  std::optional<Point> drawn_;
  std::size_t answers_ = 0;
  std::size_t successes_ = 0;
  /// The count of answers at which the next refit is due.
  std::size_t next_refit_ = 0;
  /// The observations that the process holds, in its order.
  std::vector<std::size_t> modelled_;
  /// Observations from this one on are yet to join the process.
  std::size_t joined_ = 0;

  std::vector<Candidate> candidates_;
  std::map<Point, std::size_t> pooled_;
  /// The points whose neighbours are in the pool.
  std::set<Point> expanded_;
};

}  // namespace kernfit
