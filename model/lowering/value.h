#pragma once

#include <functional>
#include <memory>

#include "model/graph/graph.h"
#include "model/lowering/code.h"

namespace kernfit::lowering {

/// Writes the code for one element of a tensor, and gives its name.
using ElementCode = std::function<std::string(Code&, const Index&)>;

/// A tensor of the model: a view of a storage, or of a formula. A formula is not computed until a kernel
/// needs it, and then as a part of that kernel, which is how element-wise operators and movements fuse.
struct Value {
  struct Formula {
    Shape shape;
    ElementCode element;
  };

  /// How much of an axis is filled, where that depends on the data. The storage holds one I32.
  struct Count {
    StorageId storage = 0;
    std::size_t axis = 0;
  };

  /// The model's. A storage may hold it in a narrower type.
  DType dtype = DType::F32;
  Strided view;
  /// Null for a stored value.
  std::shared_ptr<const Formula> formula;
  StorageId storage = 0;
  DType stored = DType::F32;
  /// Roughly the operations that one element takes.
  std::int64_t cost = 1;
  std::optional<Count> count;

  static Value computed(DType dtype, Shape shape, ElementCode element, std::int64_t cost = 1);
  static Value filled(DType dtype, Shape shape, double number);

  [[nodiscard]] const Shape& shape() const { return view.shape; }
  [[nodiscard]] std::string at(Code& code, const Index& place) const;

  // These drop the count.
  [[nodiscard]] Value viewed(Strided other) const;
  [[nodiscard]] Value reshaped(const Shape& other) const;
  [[nodiscard]] Value broadcast_to(const Shape& other) const { return viewed(view.broadcast_to(other)); }
  [[nodiscard]] Value permuted(const Shape& order) const {
    return order.empty() ? viewed(view) : viewed(view.permuted(order));
  }
};

}  // namespace kernfit::lowering
