#include "search/space_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/ranges.h"

namespace kernfit {
namespace {

/// A space without estimates starts with this many random trials.
constexpr std::size_t kInitialTrials = 8;
constexpr std::size_t kRanked = 3000;
/// How many of the fastest trials have their neighbours in the pool.
constexpr std::size_t kLeaders = 4;
/// How often one choice may move on from its best candidate to a better neighbour.
constexpr std::size_t kClimbs = 2;
// These bound the time and memory of a space with very many knobs.
constexpr std::size_t kMostNeighbours = 300;
constexpr std::size_t kLargestPool = 10000;

/// In log time.
constexpr double kFavour = 0.025;

constexpr GaussianProcess::Prior kOfRanks{.spread = 1, .level = 0.1, .roughness = 3};
constexpr GaussianProcess::Prior kOfErrors{.spread = 0.08, .level = 0.5, .roughness = 3};

/// How much computation goes into choosing a trial.
struct Effort {
  /// The process costs the square of its observations for each candidate, so it holds no more than these.
  std::size_t modelled = 0;
  /// A refit is due when the answers have grown by one part in this many.
  std::size_t refit_parts = 0;
  int learning_steps = 0;
  /// At a refit, the pool is made of these many of its best and these many fresh points.
  std::size_t kept = 0;
  std::size_t fresh = 0;
};

/// Where the estimates have narrowed the space, less is needed.
Effort effort_for(const Space& space) {
  return space.estimate ? Effort{96, 3, 5, 250, 250} : Effort{192, 8, 10, 500, 1000};
}

std::vector<Point> initial_points_of(const Space& space, const Sampler& sampler, Random& random) {
  return space.estimate ? rank_space(space, kRanked, random) : sampler.draw(effort_for(space).fresh, random);
}

}  // namespace

SpaceModel::SpaceModel(Space space, std::uint64_t seed, Correction correction)
    : space_(std::move(space)),
      correction_(std::move(correction)),
      random_(seed),
      sampler_(space_),
      initial_points_(initial_points_of(space_, sampler_, random_)),
      embedding_(space_, initial_points_),
      process_(embedding_.size(), has_estimates() ? kOfErrors : kOfRanks) {}

double SpaceModel::least_log_prior() {
  if (!least_log_prior_)
    least_log_prior_ = initial_points_.empty() ? HUGE_VAL : std::ranges::min(log_priors(initial_points_));
  return *least_log_prior_;
}

bool SpaceModel::is_sampling_at_random() const {
  return !has_estimates() && (observations_.size() < kInitialTrials || successes_ < 2);
}

std::vector<double> SpaceModel::log_priors(std::span<const Point> points) const {
  std::vector<double> priors(points.size());
  if (!has_estimates()) return priors;
  const std::vector<float> learnt =
      correction_ ? correction_(space_, points) : std::vector<float>(points.size());
  for (std::size_t i = 0; i < points.size(); ++i)
    priors[i] = std::log(space_.estimate(points[i]).value_or(1)) + learnt[i] -
                (favoured_.contains(points[i]) ? kFavour : 0);
  return priors;
}

Targets SpaceModel::targets(const SearchState& state) const {
  const Targets all = has_estimates() ? prior_errors(observations_, state.bias, state.best_log_time)
                                      : rank_scores(observations_);
  return mapped(modelled_, [&](std::size_t index) { return all[index]; });
}

Targets SpaceModel::failures() const {
  return mapped(modelled_, [&](std::size_t index) {
    const Observation& seen = observations_[index];
    return seen.is_answered ? std::optional(seen.log_time ? 0.0 : 1.0) : std::nullopt;
  });
}

/// Awaited trials count as the fastest, and failures as the slowest.
std::vector<std::size_t> SpaceModel::fastest_first() const {
  std::vector<std::size_t> order(observations_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return observations_[i].is_answered ? observations_[i].log_time.value_or(HUGE_VAL) : -HUGE_VAL;
  });
  return order;
}

std::vector<Point> SpaceModel::fresh_points() {
  if (candidates_.empty()) return initial_points_;
  if (!has_estimates()) return sampler_.draw(effort_for(space_).fresh, random_);
  random_.shuffle(initial_points_);
  const auto drawn =
      std::span(initial_points_).first(std::min(initial_points_.size(), effort_for(space_).fresh));
  return {drawn.begin(), drawn.end()};
}

void SpaceModel::refit(const SearchState& state) {
  const Effort effort = effort_for(space_);
  next_refit_ = answers_ + std::clamp<std::size_t>(answers_ / effort.refit_parts, 4, 48);
  joined_ = observations_.size();
  if (has_estimates() && correction_) {
    const auto points = mapped(observations_, &Observation::point);
    for (std::size_t i = 0; const double prior : log_priors(points)) observations_[i++].log_prior = prior;
  }

  // The faster half of those held says where to go on, and a sample of the rest where not to.
  modelled_ = fastest_first();
  for (std::size_t i = effort.modelled / 2; i < effort.modelled && modelled_.size() > effort.modelled; ++i)
    std::swap(modelled_[i], modelled_[i + random_.below(modelled_.size() - i)]);
  modelled_.resize(std::min(modelled_.size(), effort.modelled));
  std::ranges::stable_partition(modelled_, [&](std::size_t i) { return observations_[i].is_answered; });

  const auto embedded =
      mapped(modelled_, [&](std::size_t i) { return embedding_.coordinates_of(observations_[i].point); });
  std::vector<double> answered;
  for (const std::optional<double>& target : targets(state)) {
    if (target) answered.push_back(*target);
  }
  if (answered.size() >= kInitialTrials)
    process_.learn(std::span(embedded).first(answered.size()), answered, effort.learning_steps);
  process_.restart(embedded);
  refill_pool();
}

void SpaceModel::refill_pool() {
  std::vector<Point> points = fresh_points();
  points.insert(points.end(), favoured_.begin(), favoured_.end());
  std::ranges::stable_sort(candidates_, std::greater(), &Candidate::gain);
  candidates_.resize(std::min(candidates_.size(), effort_for(space_).kept));
  for (Candidate& candidate : candidates_) points.push_back(std::move(candidate.point));
  std::erase_if(points, [&](const Point& point) { return has_tried(point); });
  candidates_.clear();
  pooled_.clear();
  expanded_.clear();
  pool(std::move(points));
}

void SpaceModel::pool(std::vector<Point> points) {
  std::vector<Point> added;
  std::vector<Coordinates> embedded;
  for (Point& point : points) {
    if (!pooled_.emplace(point, pooled_.size()).second) continue;
    embedded.push_back(embedding_.coordinates_of(point));
    added.push_back(std::move(point));
  }
  process_.extend_pool(embedded);
  if (added.empty()) return;
  for (std::size_t i = 0; const double prior : log_priors(added)) {
    const bool is_tried = has_tried(added[i]);
    candidates_.push_back({std::move(added[i++]), static_cast<float>(prior), is_tried ? -1.0F : 0.0F});
  }
}

void SpaceModel::expand(std::span<const Point> points) {
  std::vector<Point> all;
  for (const Point& point : points) {
    if (!expanded_.insert(point).second) continue;
    std::vector<Point> around = neighbours(space_, point, random_);
    if (around.size() > kMostNeighbours) {
      random_.shuffle(around);
      around.resize(kMostNeighbours);
    }
    std::ranges::move(around, std::back_inserter(all));
  }
  pool(std::move(all));
}

void SpaceModel::expand_leaders() {
  std::vector<Point> leaders;
  for (const std::size_t index : fastest_first()) {
    if (observations_[index].log_time && leaders.size() < kLeaders)
      leaders.push_back(observations_[index].point);
  }
  expand(leaders);
}

void SpaceModel::score(std::size_t first, float best, const SearchState& state) {
  const GaussianProcess::Posterior posterior = process_.predict(first);
  const float bias = has_estimates() ? static_cast<float>(state.bias) : 0;
  for (std::size_t i = 0; Candidate & candidate : std::span(candidates_).subspan(first)) {
    if (candidate.gain >= 0)
      candidate.gain = expected_improvement(candidate.log_prior + bias + posterior.means[i],
                                            posterior.deviations[i], best) *
                       std::clamp(1 - posterior.secondary_means[i], 0.02F, 1.0F);
    ++i;
  }
}

std::optional<SpaceModel::Choice> SpaceModel::any_new() {
  if (!drawn_ || has_tried(*drawn_)) drawn_ = sampler_.draw_new(tried_, random_);
  return drawn_ ? std::optional(Choice{*drawn_}) : std::nullopt;
}

std::optional<SpaceModel::Choice> SpaceModel::choose(const SearchState& state) {
  if (initial_points_.empty() && has_estimates()) return std::nullopt;
  if (is_sampling_at_random()) return any_new();
  if (answers_ >= next_refit_ || candidates_.size() > kLargestPool) refit(state);
  for (; joined_ < observations_.size(); ++joined_) {
    const Point& point = observations_[joined_].point;
    pool({point});
    process_.observe(pooled_.at(point));
    modelled_.push_back(joined_);
  }
  expand_leaders();

  const Targets held = targets(state);
  process_.condition(held);
  process_.condition_secondary(failures());
  double best = has_estimates() ? state.best_log_time : 0;
  for (const std::optional<double>& target : has_estimates() ? Targets() : held)
    best = std::min(best, target.value_or(0));
  // With estimates, the pool soon holds the neighbours of all that is promising.
  const std::size_t most_climbs = has_estimates() && answers_ > 4 * kInitialTrials ? answers_ % 2 : kClimbs;
  for (std::size_t scored = 0, climbs = 0;; ++climbs) {
    score(std::exchange(scored, candidates_.size()), static_cast<float>(best), state);
    const auto top = std::ranges::max_element(candidates_, {}, &Candidate::gain);
    if (top == candidates_.end() || top->gain < 0) return any_new();
    Choice choice{top->point, top->gain};
    if (climbs == most_climbs || expanded_.contains(choice.point)) return choice;
    expand({&choice.point, 1});
  }
}

void SpaceModel::retire(const Point& point) {
  tried_.insert(point);
  if (const auto found = pooled_.find(point); found != pooled_.end()) candidates_[found->second].gain = -1;
}

void SpaceModel::start(const Point& point) {
  retire(point);
  const auto found = pooled_.find(point);
  observations_.push_back({point, found != pooled_.end() ? candidates_[found->second].log_prior
                                                         : log_priors({&point, 1}).front()});
}

void SpaceModel::skip(const Point& point) {
  retire(point);
  if (observations_.size() > joined_ && observations_.back().point == point &&
      !observations_.back().is_answered)
    observations_.pop_back();
}

void SpaceModel::favour(const Point& point) {
  if (has_estimates()) favoured_.insert(point);
}

void SpaceModel::answer(const Point& point, std::optional<double> time_us) {
  const auto is_it = [&](const Observation& other) { return other.point == point; };
  if (!has_tried(point) || std::none_of(observations_.rbegin(), observations_.rend(), is_it)) start(point);
  Observation& seen = *std::find_if(observations_.rbegin(), observations_.rend(), is_it);
  seen.is_answered = true;
  seen.log_time = time_us ? std::optional(std::log(*time_us)) : std::nullopt;
  ++answers_;
  successes_ += time_us ? 1 : 0;
}

}  // namespace kernfit
