// The conversions between reals and quantised tensors.

#include <cmath>

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// A scale or a zero point, for each place in the data: one for all, one along an axis, or one for each
/// block.
Element parameter(const Lowering& lowering, std::size_t input) {
  if (!lowering.node().has_input(input)) return [](const Index& /*place*/) { return Expr(0); };
  const Value given = lowering.value(input);
  if (product(given.shape()) == 1)
    return [only = given.elements()[0]](const Index& /*place*/) { return only; };
  Shape shape = lowering.shape(0);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 1), shape.size());
  const std::int64_t block = lowering.node().integer("block_size", 0);
  if (block <= 0) {
    expect(given.shape() == Shape{shape[axis]}, "its scales or zero points do not suit its axis of {}",
           shape[axis]);
    return [=](const Index& place) { return given.at({place[axis]}); };
  }
  shape[axis] = ceil_div(shape[axis], block);
  expect(given.shape() == shape, "its scales or zero points do not suit its blocks");
  return [=](Index place) {
    place[axis] = index_quotient(place[axis], block);
    return given.at(place);
  };
}

int given_type(const NodeContext& context, int otherwise) {
  const auto type = static_cast<int>(context.node().integer("output_dtype", kUnknownType));
  return type != kUnknownType ? type : otherwise;
}

void lower_quantize(Lowering& lowering) {
  const Value x = lowering.open_value(0);
  const DType dtype = lowering.output_dtype();
  const DType precision = dtype_of(static_cast<int>(lowering.node().integer("precision", kUnknownType)))
                              .value_or(lowering.value(1).dtype);
  expect(expr::is_real(precision), "its scale is no real number");
  const auto element = [=, scale = parameter(lowering, 1), zero = parameter(lowering, 2),
                        &node = lowering.node()](const Index& place) {
    const Expr quotient = cast(cast(cast(x.at(place), DType::F32) / scale(place), precision), DType::F32);
    const Expr shift = cast(zero(place), DType::F32);
    if (!is_integer(dtype)) return cast(saturated_if_asked(node, quotient + shift, dtype), dtype);
    return cast(clamp(round(quotient) + shift, cast(expr::lowest(dtype), DType::F32),
                      cast(expr::highest(dtype), DType::F32)),
                dtype);
  };
  lowering.give(element, x.extents);
}

void lower_dequantize(Lowering& lowering) {
  const Value x = lowering.open_value(0);
  const auto element = [=, scale = parameter(lowering, 1),
                        zero = parameter(lowering, 2)](const Index& place) {
    return (cast(x.at(place), DType::F32) - cast(zero(place), DType::F32)) * scale(place);
  };
  lowering.give(element, x.extents);
}

void quantize_dynamically(Expansion& e) {
  const auto bound = [&](const char* op) {
    return e.op(op, {e.op(std::string("Reduce") + op, {e.in(0)}, {{"keepdims", {{0}}}}), e.number(0)});
  };
  const Name least = bound("Min");
  const Name step = e.op("Div", {e.op("Sub", {bound("Max"), least}), e.number(255)});
  const Name scale = e.op("Where", {e.op("Equal", {step, e.number(0)}), e.number(1), step});
  const Name zero = e.op("QuantizeLinear", {e.op("Neg", {least}), scale});
  e.give(e.op("QuantizeLinear", {e.in(0), scale, zero}));
  e.give(scale, 1);
  e.give(zero, 2);
}

}  // namespace

Expr saturated_if_asked(const Node& node, const Expr& value, DType to) {
  // Half a step above the largest value, where a tie still rounds down.
  constexpr double kOverflow = 464;
  if (to != DType::F8 || node.integer("saturate", 1) != 0) return value;
  const Expr real = cast(value, DType::F32);
  return select(abs(real) > kOverflow, NAN, real);
}

void add_quantization(Registry& registry) {
  registry.add({
      {"QuantizeLinear",
       {[](NodeContext& context) {
          context.yield(context.shape(0),
                        context.node().has_input(2) ? context.input(2).type : given_type(context, kUint8));
        },
        lower_quantize}},
      {"DequantizeLinear",
       {[](NodeContext& context) {
          context.yield(context.shape(0), given_type(context, context.input(1).type));
        },
        lower_dequantize}},
      {"DynamicQuantizeLinear", {.expand = quantize_dynamically}},
  });
  for (const std::string op : {"QuantizeLinear", "DequantizeLinear"})
    registry.add({{"com.microsoft." + op, {.expand = [op](Expansion& e) {
                     e.give(e.op(op, e.node().inputs, e.node().attributes));
                   }}}});
}

}  // namespace kernfit::ops
