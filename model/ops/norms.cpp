// The norms and softmaxes that are no tuned layers.

#include <algorithm>

#include "core/arithmetic.h"
#include "model/graph/window.h"
#include "model/ops/reduce.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

Expr scale_and_shift(const Expr& x, const Expr& scale, const Expr& shift) { return x * scale + shift; }

Matrix normalised_rows(const Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const auto axes = normalised_axes(lowering.node(), lowering.graph(), input.shape().size());
  return {input, [&](std::int64_t axis) { return axis >= axes.first && axis < axes.second; }};
}

void softmax(Lowering& lowering) {
  const Matrix rows = normalised_rows(lowering);
  const Value shifted =
      pointwise(std::minus(), rows.value(), reduced(lowering.network(), rows.value(), kLargest));
  const Value total = reduced(lowering.network(), pointwise(expr::exp, shifted), kSum);
  lowering.give(rows.restore(lowering.node().op == "Softmax"
                                 ? pointwise(std::divides(), pointwise(expr::exp, shifted), total)
                                 : pointwise(std::minus(), shifted, pointwise(expr::log, total))));
}

/// Gives the statistics too, if they are outputs.
Value standardised(const Lowering& lowering, const Value& rows) {
  const Value mean = mean_of(lowering.network(), rows);
  const Value centred = pointwise(std::minus(), rows, mean);
  const Value scale = pointwise([epsilon = lowering.node().number("epsilon", 1e-5)](
                                    const Expr& variance) { return rsqrt(variance + epsilon); },
                                mean_of(lowering.network(), pointwise(square, centred)));
  for (const auto& [output, statistic] : {std::pair{1U, mean}, {2U, scale}}) {
    if (lowering.has_output(output)) lowering.give(statistic.as(lowering.output_dtype(output)), output);
  }
  return pointwise(std::multiplies(), centred, scale);
}

void layer_norm_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  context.yield(shape);
  std::fill(
      shape.begin() + static_cast<std::ptrdiff_t>(axis_in(context.node().integer("axis", -1), shape.size())),
      shape.end(), 1);
  for (int statistic = 0; statistic < 2; ++statistic) context.yield(shape, kFloat);
}

void layer_norm(Lowering& lowering) {
  const auto parameter = [&](std::size_t input, double absent) {
    Value value =
        lowering.node().has_input(input) ? lowering.value(input) : Value::filled(DType::F32, {}, absent);
    expect(broadcast(value.shape(), lowering.output_shape()) == lowering.output_shape(),
           "its weight or bias is larger than its input");
    return value;
  };
  const Matrix rows = normalised_rows(lowering);
  lowering.give(pointwise(scale_and_shift, rows.restore(standardised(lowering, rows.value())),
                          parameter(1, 1), parameter(2, 0)));
}

/// An instance norm has a group for each channel. The weights are by channel or, before opset 21, by group.
void group_norm(Lowering& lowering) {
  const Value input = lowering.value(0);
  const std::int64_t images = input.shape().at(0);
  const std::int64_t channels = input.shape().at(1);
  const std::int64_t groups = lowering.node().integer("num_groups", channels);
  const std::int64_t weights = product(lowering.shape(1));
  expect(images > 0 && groups > 0 && channels % groups == 0 && (weights == channels || weights == groups) &&
             weights > 0 && product(lowering.shape(2)) == weights,
         "its groups or weights do not suit its channels");
  const std::int64_t each = product(input.shape()) / images;
  const Value result = standardised(lowering, input.reshaped({images * groups, each / groups}))
                           .reshaped({images, weights, each / weights});
  lowering.give(pointwise(scale_and_shift, result, lowering.value(1).reshaped({weights, 1}),
                          lowering.value(2).reshaped({weights, 1})));
}

void rms_norm(Expansion& e) {
  const std::size_t rank = e.shape(0).size();
  Shape axes = counting_to(rank);
  axes.erase(axes.begin(),
             axes.begin() + static_cast<std::ptrdiff_t>(axis_in(e.node().integer("axis", -1), rank)));
  // The squares of an f16 model's activations would overflow.
  const Name x = e.input(0).type == kDouble ? e.in(0) : e.cast(e.in(0), kFloat);
  const Name mean = e.op("ReduceMean", {e.op("Mul", {x, x})}, {{"axes", integers_attribute(axes)}});
  const Name scale =
      e.op("Reciprocal", {e.op("Sqrt", {e.add(mean, e.number(e.node().number("epsilon", 1e-5)))})});
  e.give(e.op("Mul", {e.in(1), e.op("Mul", {x, scale})}));
  e.give(scale, 1);
}

void lp_norm(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const std::size_t along = axis_in(lowering.node().integer("axis", -1), input.shape().size());
  const std::int64_t p = lowering.node().integer("p", 2);
  expect(p == 1 || p == 2, "'p' must be 1 or 2");
  const Matrix rows(input, [&](std::size_t axis) { return axis == along; });
  const Value sums = reduced(lowering.network(), pointwise(p == 1 ? expr::abs : square, rows.value()), kSum);
  // A row of zeros stays zero in ONNX Runtime. ONNX's vectors for opset 22 have NaN.
  const auto share = [p, keeps_zeros = lowering.graph().opset < 22](const Expr& x, const Expr& sum) {
    return select(equal(sum, 0) && keeps_zeros, 0, x / (p == 1 ? sum : sqrt(sum)));
  };
  lowering.give(rows.restore(pointwise(share, rows.value(), sums)));
}

void local_response_norm(Lowering& lowering) {
  const Value input = lowering.value(0);
  const Node& node = lowering.node();
  const std::int64_t size = node.integer("size", 0);
  expect(size >= 1 && size <= 1 << 16 && input.shape().size() >= 2,
         "it needs channels, and a size of 1 or more");
  const auto element = [=, &node](const Index& place) {
    const Expr squares =
        loop(size, cast(0, expr::arithmetic_type(input.dtype)), [&](const Expr& i, const Expr& sum) {
          Index near = place;
          near[1] = place[1] + i - (size - 1) / 2;
          return if_else(near[1] >= 0 && near[1] < input.shape()[1], sum + square(input.at(near)), sum);
        });
    return input.at(place) / pow(node.number("bias", 1) + squares * node.number("alpha", 1e-4) / size,
                                 node.number("beta", 0.75));
  };
  lowering.give(Value::computed(input.dtype, input.shape(), element, size * lowering.cost()));
}

}  // namespace

void add_norms(Registry& registry) {
  registry.add({
      {"Softmax", {same_shape, softmax}},
      {"LogSoftmax", {same_shape, softmax}},
      {"LayerNormalization", {layer_norm_shape, layer_norm}},
      {"InstanceNormalization", for_each_image({same_shape, group_norm})},
      {"GroupNormalization", for_each_image({same_shape, group_norm})},
      {"LpNormalization", {same_shape, lp_norm}},
      {"LRN", for_each_image({same_shape, local_response_norm})},
      {"RMSNormalization", {.expand = rms_norm}},
      // ONNX Runtime's optimiser writes this one into the default domain.
      {"SimplifiedLayerNormalization", {.expand = rms_norm}},
  });
}

}  // namespace kernfit::ops
