#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace kernfit {

using Place = std::vector<float>;

/// A Gaussian process that keeps its posterior over a pool of places, so that one more observation costs a
/// pass over the pool rather than a new factorisation.
///
/// Two places covary by exp(-sum of w[i] * min(|a[i] - b[i]|, 1)), plus a constant for the level that all
/// share.
class GaussianProcess {
 public:
  /// What is assumed before there is data.
  struct Prior {
    /// The targets' standard deviation.
    double spread = 1;
    /// The variance of the shared level, as a share of the targets'.
    double level = 0;
    /// The sum of all weights.
    double roughness = 1;
  };

  struct Posterior {
    std::vector<float> means;
    std::vector<float> deviations;
    std::vector<float> means_aside;
  };

  GaussianProcess(std::size_t dimensions, const Prior& prior);
  ~GaussianProcess();

  /// Moves the weights and the noise towards the likeliest for this data. `restart` must follow.
  void learn(std::span<const Place> places, std::span<const double> targets, int rounds);

  /// Empties the pool, and takes these as all observations so far.
  void restart(std::span<const Place> observed);
  void extend_pool(std::span<const Place> places);
  /// Makes the pool's `index`th place the next observation.
  void observe(std::size_t index);

  /// Takes a target for each observation. One that is still awaited counts as what the earlier ones predict,
  /// so it lowers the uncertainty around it and moves no mean: that spreads a batch out.
  void condition(std::span<const std::optional<double>> targets);
  /// The same for a second quantity, of which only means are wanted.
  void condition_aside(std::span<const std::optional<double>> targets);
  /// For the pool from `first` on.
  [[nodiscard]] Posterior predict(std::size_t first) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kernfit
