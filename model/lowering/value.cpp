#include "model/lowering/value.h"

#include "core/arithmetic.h"

namespace kernfit::lowering {

Index place_of(const Expr& position, const Shape& shape) {
  Index place(shape.size());
  std::int64_t inner = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; inner *= shape[axis]) {
    if (shape[axis] <= 1 || inner == 0) continue;
    // Unsigned division by a constant takes fewer instructions.
    const Expr outer = cast(position, DType::U32) / inner;
    place[axis] = cast(inner * shape[axis] == product(shape) ? outer : outer % shape[axis], DType::I32);
  }
  return place;
}

Expr position_of(const Index& place, const Shape& strides, std::int64_t offset) {
  Expr position = offset;
  for (std::size_t axis = 0; axis < place.size(); ++axis) position = position + place[axis] * strides[axis];
  return position;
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

Expr Value::at(const Index& place) const {
  const DType type = expr::arithmetic_type(dtype);
  // Such an element is never used, but its code may be written.
  if (product(shape()) == 0) return cast(0, type);
  if (formula && shape() == formula->shape && view.offset == 0 && view.is_dense())
    return cast(formula->element(place), type);
  const Expr position = position_of(place, view.strides, view.offset);
  return cast(
      formula ? formula->element(place_of(position, formula->shape)) : load(storage, stored, position), type);
}

bool Value::is_flat() const {
  return (!formula || formula->shape.size() <= 1) && view.reshaped({product(shape())}).has_value();
}

Value Value::as(DType other) const {
  return other == dtype ? viewed(view)
                        : computed(other, shape(), std::bind_front(&Value::at, *this), cost + 1);
}

Value Value::viewed(Strided other) const { return {dtype, std::move(other), formula, storage, stored, cost}; }

Value Value::reshaped(const Shape& other) const {
  if (std::optional<Strided> direct = view.reshaped(other)) return viewed(std::move(*direct));
  return computed(dtype, shape(), std::bind_front(&Value::at, *this), cost + 1).reshaped(other);
}

}  // namespace kernfit::lowering
