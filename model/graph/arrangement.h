#pragma once

#include "model/graph/graph.h"

namespace kernfit {

/// Where a value's elements lie in a buffer. The view has them in the value's row-major order, but need not
/// have its shape: after a transpose, a reshape can make one axis of two that are apart in memory.
struct Arrangement {
  Strided view;

  /// Of a value that, seen in this shape, is stored with its axes in this order, or in their own.
  static Arrangement stored(const Shape& shape, const Shape& order);

  /// Of `result`, if that only rearranges this value, which has the shape `input`.
  [[nodiscard]] std::optional<Arrangement> after(const Tensor& result, const Shape& input) const;
  /// Whether it is all of a buffer of so many elements, each once, with every run of `row` elements in one
  /// piece.
  [[nodiscard]] bool only_reorders_rows(std::int64_t elements, std::int64_t row) const;
  /// For one that only reorders rows: that of a value with other rows, in the same order.
  [[nodiscard]] Arrangement with_rows(std::int64_t row, std::int64_t other) const;
};

}  // namespace kernfit
