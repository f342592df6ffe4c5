#include "search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace kernfit {
namespace {

using Eigen::Index;
using Matrix = Eigen::MatrixXf;
using Vector = Eigen::VectorXf;

/// How many observations the prior's spread counts for.
constexpr float kSpreadWeight = 4;
/// The prior on the noise's share of the variance, and the standard deviation of all priors on logarithms.
constexpr float kNoise = 0.05F;
constexpr float kDoubt = 1;
/// Keeps the factorisation stable in single precision.
constexpr float kLeastNoise = 2e-3F;

Index count_of(const auto& elements) { return static_cast<Index>(elements.size()); }

/// Makes room at least twofold, so that growing a step at a time stays cheap. There is always a column,
/// since Eigen would otherwise add a block's offset to a null pointer.
void reserve(Matrix& matrix, Index rows, Index columns) {
  const auto grown = [](Index has, Index needs) {
    return needs <= has ? has : std::max(needs, has + has / 2);
  };
  matrix.conservativeResize(grown(matrix.rows(), rows), grown(matrix.cols(), std::max<Index>(columns, 1)));
}

}  // namespace

// With L the Cholesky factor of the observations' covariance, and K that of the pool with them, the
// posterior's means are (K L^-T) (L^-1 y). Each observation adds a row to L and a column to K L^-T, and
// changes no other.
struct GaussianProcess::State {
  [[nodiscard]] Matrix rows_of(std::span<const Coordinates> points) const {
    Matrix rows(count_of(points), weights.size());
    for (Index row = 0; const Coordinates& point : points)
      rows.row(row++) = Eigen::RowVectorXf::Map(point.data(), weights.size());
    return rows;
  }

  /// Of each row with one point.
  [[nodiscard]] Vector covariances(const Eigen::Ref<const Matrix>& rows,
                                   const Eigen::RowVectorXf& point) const {
    Eigen::ArrayXf distances = Eigen::ArrayXf::Zero(rows.rows());
    for (Index i = 0; i < weights.size(); ++i)
      distances += weights[i] * (rows.col(i).array() - point[i]).abs().min(1.0F);
    // The cap keeps subnormal numbers, which are slow, out of all that follows.
    return (-distances.min(15.0F)).exp() + level;
  }

  [[nodiscard]] Matrix covariance_matrix(const Matrix& rows) const {
    Matrix matrix(rows.rows(), rows.rows());
    for (Index i = 0; i < rows.rows(); ++i) matrix.col(i) = covariances(rows, rows.row(i));
    matrix.diagonal().array() += noise;
    return matrix;
  }

  /// The variance that is likeliest, given the targets' squared Mahalanobis length.
  [[nodiscard]] float variance_for(float squared_length, Index count) const {
    return (squared_length + kSpreadWeight * prior_variance) / (static_cast<float>(count) + kSpreadWeight);
  }

  /// Of the log likelihood, by the logarithm of each weight and, last, of the noise.
  [[nodiscard]] Vector gradient(const Matrix& rows, const Vector& targets) const {
    const Index count = rows.rows();
    const Matrix covariance = covariance_matrix(rows);
    const Matrix inverse = covariance.llt().solve(Matrix::Identity(count, count));
    const Vector solved = inverse * targets;
    const float likeliest = variance_for(solved.dot(targets), count);
    Vector slopes = Vector::Zero(weights.size() + 1);
    for (Index j = 0; j < count; ++j) {
      const Eigen::ArrayXf pull =
          (solved.head(j) * (solved[j] / likeliest) - inverse.col(j).head(j)).array() *
          (covariance.col(j).head(j).array() - level);
      for (Index i = 0; i < weights.size(); ++i)
        slopes[i] -= weights[i] * (pull * (rows.col(i).head(j).array() - rows(j, i)).abs().min(1.0F)).sum();
    }
    slopes[weights.size()] = noise * (solved.squaredNorm() / likeliest - inverse.trace()) / 2;
    return slopes;
  }

  [[nodiscard]] Vector whiten(std::span<const std::optional<double>> targets) const {
    Vector result = Vector::Zero(observations);
    for (Index i = 0; const std::optional<double>& target : targets) {
      if (target)
        result[i] = (static_cast<float>(*target) - factor.row(i).head(i).dot(result.head(i))) / factor(i, i);
      ++i;
    }
    return result;
  }

  float prior_variance = 1;
  float prior_weight = 1;
  float level = 0;
  Vector weights;
  float noise = kNoise;

  // The matrices have room to grow, and these say how much of them is in use.
  Index observations = 0;
  Index pooled = 0;
  Matrix observed;
  Matrix factor;
  Matrix pool;
  /// K L^-T.
  Matrix projections;
  /// One column: the share of the variance that is left at each point of the pool.
  Matrix unexplained;

  /// L^-1 y.
  Vector whitened;
  Vector whitened_aside;
  float variance = 1;
};

GaussianProcess::GaussianProcess(std::size_t dimensions, const Prior& prior)
    : state_(std::make_unique<State>()) {
  state_->prior_variance = static_cast<float>(prior.spread * prior.spread);
  state_->prior_weight =
      static_cast<float>(prior.roughness / static_cast<double>(std::max<std::size_t>(dimensions, 1)));
  state_->level = static_cast<float>(prior.level);
  state_->weights.setConstant(static_cast<Index>(dimensions), state_->prior_weight);
}

GaussianProcess::~GaussianProcess() = default;

void GaussianProcess::learn(std::span<const Coordinates> points, std::span<const double> targets,
                            int rounds) {
  State& state = *state_;
  const Matrix rows = state.rows_of(points);
  const Vector values = Eigen::VectorXd::Map(targets.data(), count_of(targets)).cast<float>();
  // Rprop needs only signs, and so no line search.
  std::vector<float> steps(static_cast<std::size_t>(state.weights.size()) + 1, 0);
  for (int round = 0; round < rounds; ++round) {
    const Vector slopes = state.gradient(rows, values);
    for (Index i = 0; float& step : steps) {
      const bool is_noise = i == state.weights.size();
      float& parameter = is_noise ? state.noise : state.weights[i];
      const float slope =
          slopes[i++] - std::log(parameter / (is_noise ? kNoise : state.prior_weight)) / (kDoubt * kDoubt);
      step = std::copysign(step == 0 ? 0.25F : step * (step * slope > 0 ? 1.2F : 0.5F), slope);
      parameter = std::clamp(parameter * std::exp(step), is_noise ? kLeastNoise : 1e-4F, 8.0F);
    }
  }
}

void GaussianProcess::restart(std::span<const Coordinates> observed) {
  State& state = *state_;
  state.observations = count_of(observed);
  state.pooled = 0;
  state.observed = state.rows_of(observed);
  state.factor = state.covariance_matrix(state.observed).llt().matrixL();
}

void GaussianProcess::extend_pool(std::span<const Coordinates> points) {
  State& state = *state_;
  const Index first = state.pooled;
  const Index added = count_of(points);
  const Index known = state.observations;
  state.pooled += added;
  reserve(state.pool, state.pooled, state.weights.size());
  reserve(state.projections, state.pooled, known);
  reserve(state.unexplained, state.pooled, 1);

  if (added == 0) return;
  const Matrix rows = state.rows_of(points);
  state.pool.middleRows(first, added) = rows;
  state.unexplained.middleRows(first, added).setConstant(1 + state.level);
  if (known == 0) return;
  Matrix block(added, known);
  for (Index i = 0; i < known; ++i) block.col(i) = state.covariances(rows, state.observed.row(i));
  state.factor.topLeftCorner(known, known)
      .transpose()
      .triangularView<Eigen::Upper>()
      .solveInPlace<Eigen::OnTheRight>(block);
  state.projections.block(first, 0, added, known) = block;
  state.unexplained.middleRows(first, added) -= block.rowwise().squaredNorm();
}

void GaussianProcess::observe(std::size_t index) {
  State& state = *state_;
  const auto row = static_cast<Index>(index);
  const Index known = state.observations++;
  reserve(state.observed, known + 1, state.weights.size());
  reserve(state.factor, known + 1, known + 1);
  reserve(state.projections, state.pooled, known + 1);

  const Vector shared = state.projections.row(row).head(known);
  const float own = std::sqrt(std::max(state.unexplained(row, 0), 0.0F) + state.noise);
  state.observed.row(known) = state.pool.row(row);
  state.factor.row(known).head(known) = shared;
  state.factor(known, known) = own;
  Vector column = state.covariances(state.pool.topRows(state.pooled), state.pool.row(row));
  column.noalias() -= state.projections.topLeftCorner(state.pooled, known) * shared;
  column /= own;
  state.projections.col(known).head(state.pooled) = column;
  state.unexplained.topRows(state.pooled) -= column.cwiseAbs2();
}

void GaussianProcess::condition(std::span<const std::optional<double>> targets) {
  State& state = *state_;
  state.whitened = state.whiten(targets);
  state.variance = state.variance_for(
      state.whitened.squaredNorm(), count_of(targets) - std::ranges::count(targets, std::optional<double>()));
}

void GaussianProcess::condition_secondary(std::span<const std::optional<double>> targets) {
  state_->whitened_aside = state_->whiten(targets);
}

GaussianProcess::Posterior GaussianProcess::predict(std::size_t first) const {
  const State& state = *state_;
  const auto start = static_cast<Index>(first);
  const Index count = state.pooled - start;
  const auto means_for = [&](const Vector& whitened) {
    if (whitened.isZero(0)) return std::vector<float>(static_cast<std::size_t>(count));
    const Vector means = state.projections.block(start, 0, count, state.observations) * whitened;
    return std::vector<float>(means.begin(), means.end());
  };
  const Vector deviations =
      (state.unexplained.middleRows(start, count).array().max(1e-6F) * state.variance).sqrt();
  return {means_for(state.whitened), {deviations.begin(), deviations.end()}, means_for(state.whitened_aside)};
}

}  // namespace kernfit
