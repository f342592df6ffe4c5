// The operators that make constants.

#include <cmath>

#include "core/arithmetic.h"
#include "kernels/ir/expr_code.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

void constant(NodeContext& context) {
  expect(context.node().attributes.size() == 1, "it must have one value");
  const std::optional<Tensor>& value = context.node().attributes.begin()->second.tensor;
  if (value && value->shape) context.outputs().front() = *value;
}

std::int64_t shape_bound(std::int64_t index, std::int64_t rank) {
  return std::clamp<std::int64_t>(index < 0 ? index + rank : index, 0, rank);
}

void shape_of(NodeContext& context) {
  const Shape& shape = context.shape(0);
  const std::int64_t rank = std::ssize(shape);
  const std::int64_t start = shape_bound(context.node().integer("start", 0), rank);
  const std::int64_t end = std::max(start, shape_bound(context.node().integer("end", rank), rank));
  context.outputs().front() = int64_constant({end - start}, {shape.begin() + start, shape.begin() + end});
}

void size_of_input(NodeContext& context) {
  context.outputs().front() = int64_constant({}, {product(context.shape(0))});
}

/// Inference has given it its value, if anything can.
void known_by_now(Lowering& /*lowering*/) { throw NotKnown{}; }

void lower_shape(Lowering& lowering) {
  const Index sizes = lowering.open_value(0).sizes();
  const auto first = sizes.begin() + shape_bound(lowering.node().integer("start", 0), std::ssize(sizes));
  lowering.give(
      Value::listed(DType::I64, lowering.output_shape(), {first, first + lowering.output_shape()[0]}));
}

void lower_size(Lowering& lowering) {
  lowering.give(Value::listed(DType::I64, {}, {product_of(lowering.open_value(0).sizes())}));
}

Tensor fill_of(const Node& node) {
  const Attribute* given = node.find("value");
  return given != nullptr && given->tensor ? *given->tensor
                                           : constant_of({DType::F32, {}, std::string(4, '\0')}, kFloat);
}

void fill_shape(NodeContext& context) { context.yield(context.integers(0), fill_of(context.node()).type); }

void lower_fill(Lowering& lowering) {
  const DType dtype = lowering.output_dtype();
  const Tensor fill = fill_of(lowering.node());
  if (!fill.values) throw Mismatch("its value cannot be read");
  const Extents extents = lowering.is_open() ? lowering.extents_of(lowering.open_operand("", 0)) : Extents{};
  lowering.give(
      Value::filled(dtype, lowering.output_shape(), expr::element_of(*fill.values, 0)).with(extents));
}

void range_shape(NodeContext& context) {
  const auto operand = [&](std::size_t input) { return expr::element_of(context.data(input), 0); };
  const Expr step = operand(2);
  expect(equal(step, 0)->number.integer == 0, "its step is 0");
  // As in ONNX's own inference, the difference is taken in the operands' type, and the quotient in a wider.
  Expr count = math("", std::ceil, cast(operand(1) - operand(0), DType::F64) / step);
  if (!expr::is_real(step->type)) {
    const expr::Integer span = operand(1)->number.integer - operand(0)->number.integer;
    const expr::Integer stride = step->number.integer;
    const expr::Integer steps = (span + stride - (stride > 0 ? 1 : -1)) / stride;
    count = static_cast<double>(steps);
  }
  context.yield({std::max<std::int64_t>(0, to_integer(count->number.real))});
}

void lower_range(Lowering& lowering) {
  const DType dtype = lowering.output_dtype();
  const auto operand = [&](std::size_t input) {
    return lowering.is_open() ? lowering.value(input).elements().at(0)
                              : expr::element_of(lowering.data(input), 0);
  };
  const Expr start = operand(0);
  const Expr step = operand(2);
  const Expr span = operand(1) - start;
  const Expr count = expr::is_real(dtype) ? cast(ceil(span / step), DType::I64)
                                          : (span + step - select(step > 0, 1, -1)) / step;
  const auto element = [=](const Index& place) {
    return cast(start + step * cast(place[0], expr::is_real(dtype) ? DType::F64 : dtype), dtype);
  };
  lowering.give(element, lowering.is_open() ? lowering.extents_of({max(count, 0)}) : Extents{});
}

}  // namespace

void add_constants(Registry& registry) {
  registry.add({{"Constant", {constant, known_by_now}},
                {"Shape", {shape_of, lower_shape}},
                {"Size", {size_of_input, lower_size}}});
  registry.add_shape_arithmetic({{"ConstantOfShape", with_open_parameters({fill_shape, lower_fill, ~0U})},
                                 {"Range", with_open_parameters({range_shape, lower_range, ~0U})}});
}

}  // namespace kernfit::ops
