#include "kernels/ops/conv2d/toom_cook.h"

#include <cmath>

namespace kernfit::conv2d {
namespace {

/// The coefficients, from the constant up, of the polynomial that is 0 at every point but the one `left_out`.
std::vector<double> polynomial_with_roots(const std::vector<double>& points, std::size_t left_out) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (std::size_t root = 0; root < points.size(); ++root) {
    if (root == left_out) continue;
    for (std::size_t power = points.size(); power > 0; --power)
      coefficients[power] = coefficients[power - 1] - points[root] * coefficients[power];
    coefficients[0] *= -points[root];
  }
  return coefficients;
}

}  // namespace

ToomCook::ToomCook(const std::vector<double>& points) : output(points.size() - 1) {
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    input.push_back(polynomial_with_roots(points, input.size()));
    filter.push_back({1 / divisor, point / divisor, point * point / divisor});
    for (int power = 0; std::vector<double> & row : output) row.push_back(std::pow(point, power++));
  }
  // A polynomial's value at infinity stands for its highest coefficient.
  input.push_back(polynomial_with_roots(points, points.size()));
  filter.push_back({0, 0, 1});
  for (std::vector<double>& row : output) row.push_back(&row == &output.back() ? 1 : 0);
}

std::vector<double> on_both_axes(const ToomCook::Matrix& matrix) {
  std::vector<double> product;
  for (const std::vector<double>& down : matrix) {
    for (const std::vector<double>& across : matrix) {
      for (const double left : down) {
        for (const double right : across) product.push_back(left * right);
      }
    }
  }
  return product;
}

}  // namespace kernfit::conv2d
