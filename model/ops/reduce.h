#pragma once

// What reductions, norms and softmaxes share.

#include "model/lowering/network.h"

namespace kernfit::ops {

struct Combiner {
  Expr (*combine)(const Expr&, const Expr&);
  Expr (*identity)(DType);
};
constexpr Combiner kSum = {expr::operator+, [](DType type) { return expr::cast(0, type); }};
constexpr Combiner kProduct = {expr::operator*, [](DType type) { return expr::cast(1, type); }};
constexpr Combiner kLargest = {expr::max, expr::lowest};
constexpr Combiner kSmallest = {expr::min, expr::highest};

inline Expr square(const Expr& x) { return x * x; }

/// `function` of each element of `first` and of the others, which broadcast to it.
template <class Function, class... Others>
lowering::Value pointwise(const Function& function, const lowering::Value& first, const Others&... others) {
  const auto element = [function, first,
                        ... others = others.broadcast_to(first.shape())](const lowering::Index& place) {
    return function(first.at(place), others.at(place)...);
  };
  return lowering::Value::computed(first.dtype, first.shape(), element,
                                   ((first.cost + 1) + ... + others.cost))
      .with(first.extents);
}

// From [rows, columns] to [rows, 1], over the columns that are within their extent.
lowering::Value reduced(lowering::Network& network, const lowering::Value& matrix, Combiner combiner);
lowering::Value mean_of(lowering::Network& network, const lowering::Value& matrix);

/// A tensor as a matrix with a row for each place along the axes that are kept.
class Matrix {
 public:
  /// The elements within the reduced axes' extents are the first columns.
  Matrix(const lowering::Value& input, const std::function<bool(std::int64_t)>& is_reduced);

  [[nodiscard]] const lowering::Value& value() const { return value_; }
  /// Another matrix of this one's shape, as a tensor of the input's.
  [[nodiscard]] lowering::Value restore(const lowering::Value& other) const;
  /// A column as a tensor of `shape`, which has the kept axes and perhaps the others with a size of 1.
  [[nodiscard]] lowering::Value restore_reduced(const lowering::Value& column, const Shape& shape) const;

 private:
  /// With one extent, on the outermost of the reduced axes, a row has no gaps to close.
  [[nodiscard]] bool has_gaps() const { return reduced_extents_.size() > 1; }

  Shape order_;
  Shape kept_;
  Shape reduced_;
  lowering::Extents reduced_extents_;
  lowering::Value permuted_;
  lowering::Value value_;
};

}  // namespace kernfit::ops
