#pragma once

#include <vector>

namespace kernfit::conv2d {

/// The Toom-Cook construction of a filter of 3 taps along one axis: its outputs are
/// `output` ((`filter` taps) * (`input` pixels)), with the product taken point by point.
struct ToomCook {
  using Matrix = std::vector<std::vector<double>>;

  /// For distinct points, to which it adds infinity. They give one output fewer than there are of them.
  explicit ToomCook(const std::vector<double>& points);

  Matrix input;
  /// It holds all the divisions, so that the other two are exact in FP32 if the points are short binary
  /// fractions.
  Matrix filter;
  Matrix output;
};

/// The row-major matrix that applies `matrix` along both axes of a square.
std::vector<double> on_both_axes(const ToomCook::Matrix& matrix);

}  // namespace kernfit::conv2d
