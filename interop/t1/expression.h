#pragma once

#include "interop/t1/value.h"

namespace kernfit::python {

/// An interval that holds every value of an expression whose names stay within their own bounds. It may be
/// too wide, but never too narrow.
struct Bounds {
  double low = 0;
  double high = 0;
  /// Whether evaluating may throw.
  bool may_fail = false;

  [[nodiscard]] bool may_be_true() const { return low != 0 || high != 0; }
  [[nodiscard]] bool may_be_false() const { return low <= 0 && high >= 0; }

  /// Any value of any kind.
  static Bounds unknown();
  static Bounds of(const Value& value);
};

struct Node;

/// A Python expression over named values. docs/own-kernels.md lists the subset.
class Expression {
 public:
  /// Throws Error, with the column, for bad syntax, for a name that is not among `names`, and past the limits
  /// on length and depth.
  Expression(std::string_view text, std::span<const std::string> names);

  /// The places in `names` of those that it reads, in rising order.
  [[nodiscard]] const std::vector<std::size_t>& reads() const { return reads_; }

  // These take one element for each of the names, and look only at those that it reads.
  /// Throws Error.
  [[nodiscard]] Value evaluate(std::span<const Value> values, Fuel& fuel) const;
  [[nodiscard]] Bounds bounds(std::span<const Bounds> values) const;

 private:
  std::vector<std::size_t> reads_;
  std::shared_ptr<const Node> root_;
};

}  // namespace kernfit::python
