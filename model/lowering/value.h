#pragma once

#include <functional>
#include <memory>

#include "kernels/ir/expr_math.h"
#include "model/graph/graph.h"

namespace kernfit::lowering {

using expr::cast;

/// An index into Network::storages.
using StorageId = std::size_t;
/// A place in a tensor, with an integer for each axis.
using Index = std::vector<Expr>;
/// The expression for a tensor's element at a place.
using Element = std::function<Expr(const Index&)>;

/// The place of a position in row-major order.
Index place_of(const Expr& position, const Shape& shape);
Expr position_of(const Index& place, const Shape& strides, std::int64_t offset = 0);

/// A tensor of the model: a view of a storage, or of a formula. A formula is not computed until a kernel
/// needs it, and then as a part of that kernel, which is how element-wise operators and movements fuse.
struct Value {
  struct Formula {
    Shape shape;
    Element element;
  };
  /// How much of an axis is filled, where that depends on the data. The storage holds one I32.
  struct Count {
    StorageId storage = 0;
    std::size_t axis = 0;

    bool operator==(const Count&) const = default;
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
  std::optional<Count> count;

  static Value computed(DType dtype, Shape shape, Element element, std::int64_t cost = 1);
  static Value filled(DType dtype, const Shape& shape, const Expr& constant);

  [[nodiscard]] const Shape& shape() const { return view.shape; }
  /// In the arithmetic type of `dtype`.
  [[nodiscard]] Expr at(const Index& place) const;
  /// Whether an element is found from its row-major position without a division.
  [[nodiscard]] bool is_flat() const;

  // These drop the count.
  [[nodiscard]] Value as(DType other) const;
  [[nodiscard]] Value viewed(Strided other) const;
  [[nodiscard]] Value reshaped(const Shape& other) const;
  [[nodiscard]] Value broadcast_to(const Shape& other) const { return viewed(view.broadcast_to(other)); }
  [[nodiscard]] Value permuted(const Shape& order) const {
    return order.empty() ? viewed(view) : viewed(view.permuted(order));
  }
};

}  // namespace kernfit::lowering
