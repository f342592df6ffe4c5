#include "model/lowering/value.h"

#include "core/arithmetic.h"

namespace kernfit::lowering {

Value Value::computed(DType dtype, Shape shape, ElementCode element, std::int64_t cost) {
  return {.dtype = dtype,
          .view = Strided::dense(shape),
          .formula = std::make_shared<Formula>(Formula{std::move(shape), std::move(element)}),
          .cost = cost};
}

Value Value::filled(DType dtype, Shape shape, double number) {
  return computed(
      dtype, std::move(shape),
      [dtype, number](Code& /*code*/, const Index& /*place*/) { return literal(dtype, number); }, 0);
}

std::string Value::at(Code& code, const Index& place) const {
  // Such an element is never used, but its code may be written.
  if (product(shape()) == 0) return literal(dtype, 0);
  if (formula && shape() == formula->shape && view.offset == 0 && view.is_dense())
    return formula->element(code, place);
  const std::string position = code.position_of(place, view.strides, view.offset);
  return formula ? formula->element(code, code.place_of(position, formula->shape))
                 : code.load(storage, stored, position);
}

Value Value::viewed(Strided other) const { return {dtype, std::move(other), formula, storage, stored, cost}; }

Value Value::reshaped(const Shape& other) const {
  if (std::optional<Strided> direct = view.reshaped(other)) return viewed(std::move(*direct));
  return computed(dtype, shape(), std::bind_front(&Value::at, *this), cost + 1).reshaped(other);
}

}  // namespace kernfit::lowering
