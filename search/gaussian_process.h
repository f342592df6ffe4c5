#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace kernfit {

using Coordinates = std::vector<float>;

/// A Gaussian process that keeps its posterior over a pool of candidate points, so that one more observation
/// costs a pass over the pool rather than a new factorisation.
///
/// The covariance of points a and b is exp(-sum of w[i] * min(|a[i] - b[i]|, 1)), plus a constant for their
/// unknown common mean.
class GaussianProcess {
 public:
  /// What is assumed before there is data.
  struct Prior {
    /// The targets' standard deviation.
    double spread = 1;
    /// The variance of the common mean, as a share of the targets'.
    double level = 0;
    /// The sum of the weights w, which are inverse length scales.
    double roughness = 1;
  };

  struct Posterior {
    std::vector<float> means;
    std::vector<float> deviations;
    std::vector<float> secondary_means;
  };

  GaussianProcess(std::size_t dimensions, const Prior& prior);
  ~GaussianProcess();

  /// Moves the weights and the noise towards their maximum likelihood. `restart` must follow.
  void learn(std::span<const Coordinates> points, std::span<const double> targets, int rounds);

  /// Empties the pool, and takes these as all observations so far.
  void restart(std::span<const Coordinates> observed);
  void extend_pool(std::span<const Coordinates> points);
  /// Makes the pool's `index`th point the next observation.
  void observe(std::size_t index);

  /// Takes a target for each observation. A pending one counts as its posterior mean (the "kriging
  /// believer"), so it lowers the variance around it and moves no mean. That spreads a batch out.
  void condition(std::span<const std::optional<double>> targets);
  /// The same for a second quantity, of which only means are wanted.
  void condition_secondary(std::span<const std::optional<double>> targets);
  /// For the pool from `first` on.
  [[nodiscard]] Posterior predict(std::size_t first) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kernfit
