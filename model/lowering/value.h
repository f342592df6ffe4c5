#pragma once

#include <functional>
#include <memory>

#include "kernels/ir/expr_math.h"
#include "model/graph/ranged_shape.h"

namespace kernfit::lowering {

using expr::cast;

/// An index into Network::storages.
using StorageId = std::size_t;
/// A place in a tensor, with an integer for each axis.
using Index = std::vector<Expr>;
/// The expression for a tensor's element at a place.
using Element = std::function<Expr(const Index&)>;

/// The sizes that depend on the data or on a run's sizes, by axis, as I32. A shape holds their capacities.
using Extents = std::map<std::size_t, Expr>;

Extents extents_from(const RangedShape& sizes);

/// The place of a position in row-major order.
Index place_of(const Expr& position, const Shape& shape);
Expr position_of(const Index& place, const Shape& strides, std::int64_t offset = 0);

// The same two within the extents, which may be below the shape's sizes. Any argument gives a result within.
Index place_within(const Expr& position, const Shape& shape, const Extents& extents);
Expr position_within(const Index& place, const Shape& shape, const Extents& extents);

Expr product_of(std::span<const Expr> sizes);
using kernfit::product_of;

/// A tensor of the model: a view of a storage, or of a formula. A formula is not computed until a kernel
/// needs it, and then as a part of that kernel, which is how element-wise operators and movements fuse.
struct Value {
  struct Formula {
    Shape shape;
    Element element;
    /// If it only reads `storage`, which is dense in a run's shape: that shape's merged_axes.
    RangedShape packing;
  };

  /// The model's type. A storage may hold the value in another.
  DType dtype = DType::F32;
  Strided view;
  /// Null for a stored value.
  std::shared_ptr<const Formula> formula;
  StorageId storage = 0;
  DType stored = DType::F32;
  /// Roughly the operations that one element takes.
  std::int64_t cost = 1;
  /// The elements past these are undefined, but safe to read.
  Extents extents;
  /// The storage's elements, if it is a small constant. One at a constant place is then a constant too.
  std::shared_ptr<const HostTensor> known;

  static Value computed(DType dtype, Shape shape, Element element, std::int64_t cost = 1);
  static Value filled(DType dtype, const Shape& shape, const Expr& constant);
  /// From its few elements, in row-major order.
  static Value listed(DType dtype, const Shape& shape, std::vector<Expr> elements);

  [[nodiscard]] const Shape& shape() const { return view.shape; }
  /// In the arithmetic type of `dtype`.
  [[nodiscard]] Expr at(const Index& place) const;
  /// Whether an element is found from its row-major position without a division.
  [[nodiscard]] bool is_flat() const;

  /// At run time: the extent of an axis that has one, and else its size in the shape.
  [[nodiscard]] Expr size(std::size_t axis) const;
  [[nodiscard]] Index sizes() const;
  /// Whether a place is within the extents.
  [[nodiscard]] Expr has(const Index& place) const;
  /// A user's index, which counts from the end if it is negative. One that is out of range gives the nearest.
  [[nodiscard]] Expr within(const Expr& index, std::size_t axis) const;
  /// All its elements in row-major order, for a value with few.
  [[nodiscard]] std::vector<Expr> elements() const;

  [[nodiscard]] Value with(Extents others) const;
  [[nodiscard]] Value as(DType other) const;
  [[nodiscard]] Value permuted(const Shape& order) const;

  // These drop the extents.
  [[nodiscard]] Value viewed(Strided other) const;
  [[nodiscard]] Value reshaped(const Shape& other) const;
  [[nodiscard]] Value broadcast_to(const Shape& other) const { return viewed(view.broadcast_to(other)); }
};

}  // namespace kernfit::lowering
