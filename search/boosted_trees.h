#pragma once

#include <memory>
#include <span>
#include <vector>

namespace kernfit {

/// An XGBoost regression. It uses one thread, since the compilers have the other cores, and the same data
/// gives the same trees. Members throw EnvironmentError if the library fails.
class BoostedTrees {
 public:
  /// `rows` is a row-major matrix with one row of features for each target.
  BoostedTrees(std::span<const float> rows, std::span<const float> targets);

  [[nodiscard]] std::vector<float> predict(std::span<const float> rows) const;

 private:
  std::size_t width_;
  std::unique_ptr<void, int (*)(void*)> booster_;
  /// Making one for each prediction would take longer than a small prediction does.
  std::unique_ptr<void, int (*)(void*)> proxy_;
};

}  // namespace kernfit
