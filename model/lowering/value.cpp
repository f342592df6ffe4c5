#include "model/lowering/value.h"

#include "core/arithmetic.h"
#include "kernels/ir/expr_code.h"
#include "kernels/ir/expr_extent.h"

namespace kernfit::lowering {

Extents extents_from(const RangedShape& sizes) {
  Extents extents;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!sizes[axis].is_constant()) extents[axis] = cast(expr::expression_of(sizes[axis]), DType::I32);
  }
  return extents;
}

Index place_of(const Expr& position, const Shape& shape) {
  Index place(shape.size());
  if (product(shape) == 0) return place;
  Expr rest = position;
  std::int64_t left = product(shape);
  for (std::size_t axis = shape.size(); axis-- > 0; left /= shape[axis]) {
    if (shape[axis] == 1) continue;
    place[axis] = left == shape[axis] ? cast(rest, DType::I32) : index_remainder(rest, shape[axis]);
    rest = index_quotient(rest, shape[axis]);
  }
  return place;
}

Expr position_of(const Index& place, const Shape& strides, std::int64_t offset) {
  Expr position = offset;
  for (std::size_t axis = 0; axis < place.size(); ++axis) position = position + place[axis] * strides[axis];
  return position;
}

// The clamps also tell the printer of tiles that neighbouring elements stay neighbours.

Index place_within(const Expr& position, const Shape& shape, const Extents& extents) {
  Index place(shape.size());
  Expr rest = cast(position, DType::I32);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t before = product(std::span(shape).first(axis));
    if (shape[axis] == 1) continue;
    if (before == 1) {
      place[axis] = rest;
    } else if (extents.contains(axis)) {
      const Expr quotient = rest / extents.at(axis);
      place[axis] = clamp(rest - quotient * extents.at(axis), 0, shape[axis] - 1);
      rest = clamp(quotient, 0, before - 1);
    } else {
      place[axis] = index_remainder(rest, shape[axis]);
      rest = index_quotient(rest, shape[axis]);
    }
  }
  return place;
}

Expr position_within(const Index& place, const Shape& shape, const Extents& extents) {
  Expr position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!extents.contains(axis)) {
      position = position * shape[axis] + place[axis];
      continue;
    }
    const Expr& extent = extents.at(axis);
    position = clamp(extent * position + min(place[axis], extent - 1), 0,
                     product(std::span(shape).first(axis + 1)) - 1);
  }
  return position;
}

Expr product_of(std::span<const Expr> sizes) {
  Expr all = 1;
  for (const Expr& size : sizes) all = all * size;
  return all;
}

Value Value::computed(DType dtype, Shape shape, Element element, std::int64_t cost) {
  return {.dtype = dtype,
          .view = Strided::dense(shape),
          .formula = std::make_shared<Formula>(Formula{std::move(shape), std::move(element)}),
          .cost = cost};
}

Value Value::filled(DType dtype, const Shape& shape, const Expr& constant) {
  return computed(
             dtype, {}, [fill = cast(constant, dtype)](const Index& /*place*/) { return fill; }, 0)
      .broadcast_to(shape);
}

Value Value::listed(DType dtype, const Shape& shape, std::vector<Expr> elements) {
  const std::int64_t count = std::ssize(elements);
  if (count == 0) return filled(dtype, shape, 0);
  const auto element = [all = std::move(elements)](const Index& place) {
    Expr chosen = all.back();
    for (std::size_t i = all.size() - 1; i-- > 0;) chosen = select(equal(place[0], i), all[i], chosen);
    return chosen;
  };
  return computed(dtype, {count}, element).reshaped(shape);
}

Expr Value::at(const Index& place) const {
  const DType type = expr::arithmetic_type(dtype);
  // Such an element is never used, but its code may be written.
  if (product(shape()) == 0) return cast(0, type);
  if (formula && shape() == formula->shape && view.offset == 0 && view.is_dense())
    return cast(formula->element(place), type);
  const Expr position = position_of(place, view.strides, view.offset);
  if (known && position.is_constant() && position->number.integer >= 0 &&
      position->number.integer < known->elements())
    return cast(expr::element_of(*known, static_cast<std::int64_t>(position->number.integer)), type);
  return cast(
      formula ? formula->element(place_of(position, formula->shape)) : load(storage, stored, position), type);
}

bool Value::is_flat() const {
  return (!formula || formula->shape.size() <= 1) && view.reshaped({product(shape())}).has_value();
}

Expr Value::size(std::size_t axis) const {
  return extents.contains(axis) ? extents.at(axis) : shape().at(axis);
}

Index Value::sizes() const {
  Index all;
  for (std::size_t axis = 0; axis < shape().size(); ++axis) all.push_back(size(axis));
  return all;
}

Expr Value::has(const Index& place) const {
  Expr inside = true;
  for (const auto& [axis, extent] : extents) inside = inside && place[axis] < extent;
  return inside;
}

Expr Value::within(const Expr& index, std::size_t axis) const {
  const Expr inside = clamp(select(index < 0, index + size(axis), index), 0, shape()[axis] - 1);
  return cast(extents.contains(axis) ? max(min(inside, size(axis) - 1), 0) : inside, DType::I32);
}

std::vector<Expr> Value::elements() const {
  std::vector<Expr> all;
  all.reserve(static_cast<std::size_t>(product(shape())));
  for (std::int64_t i = 0; i < product(shape()); ++i) all.push_back(at(place_of(i, shape())));
  return all;
}

Value Value::with(Extents others) const {
  Value copy = *this;
  copy.extents = std::move(others);
  return copy;
}

Value Value::as(DType other) const {
  return other == dtype
             ? *this
             : computed(other, shape(), std::bind_front(&Value::at, *this), cost + 1).with(extents);
}

Value Value::permuted(const Shape& order) const {
  if (order.empty()) return *this;
  Value result = viewed(view.permuted(order));
  for (const auto& [axis, extent] : extents)
    result.extents[static_cast<std::size_t>(inverse(order)[axis])] = extent;
  return result;
}

Value Value::viewed(Strided other) const {
  return {dtype, std::move(other), formula, storage, stored, cost, {}, known};
}

Value Value::reshaped(const Shape& other) const {
  if (std::optional<Strided> direct = view.reshaped(other)) return viewed(std::move(*direct));
  return computed(dtype, shape(), std::bind_front(&Value::at, *this), cost + 1).reshaped(other);
}

}  // namespace kernfit::lowering
