// Pooling, softmax and layer norm.

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/ops/pool2d/pool2d.h"
#include "kernels/ops/rows/rows.h"
#include "model/graph/layer.h"
#include "model/graph/node_context.h"
#include "model/graph/window.h"
#include "model/quantization/scaled_layer.h"

namespace kernfit {
namespace {

/// As exporters write a global average pool.
bool is_mean_over_image(const LayerContext& context) {
  const Tensor& input = context.graph.tensor(context.input(0));
  if (context.node.op != "ReduceMean" || !input.shape || input.shape->size() != 4 || input.bounded ||
      !is_floating(input.type))
    return false;
  try {
    Shape axes = NodeContext(context.node, context.graph).operand("axes", 1).value_or(Shape{});
    for (std::int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
    return std::ranges::is_permutation(axes, Shape{2, 3});
  } catch (const NotKnown&) {
    return false;
  }
}

void require_one_result(const LayerContext& context) {
  for (const std::string& output : std::span(context.node.outputs).subspan(1)) {
    if (!context.fusion.connections().readers(output).empty())
      throw NotTunable{"more than its first output is used"};
  }
}

/// Generated kernels reduce the others.
void require_fixed_from(std::int64_t axis, const LayerContext& context) {
  const auto& extents = context.graph.tensor(context.input(0)).extents;
  if (extents.lower_bound(static_cast<std::size_t>(axis)) != extents.end())
    throw NotTunable{"it runs along a range of sizes"};
}

Operand row_parameter(const LayerContext& context, std::size_t index, const Shape& row, double absent) {
  if (!context.node.has_input(index)) return {.shape = row, .factor = absent};
  const Shape both = broadcast(context.shape(index), row);
  if (product(both) != product(row)) throw NotTunable{"its weight or bias differs from row to row"};
  return {context.input(index), both};
}

}  // namespace

std::optional<Layer> pool_layer(const LayerContext& context) {
  const Node& node = context.node;
  const bool global =
      node.op == "GlobalAveragePool" || node.op == "GlobalMaxPool" || is_mean_over_image(context);
  if (!global && node.op != "MaxPool" && node.op != "AveragePool") return std::nullopt;
  require_one_result(context);
  const Shape& input = context.shape(0);
  expect(input.size() >= 3, "its input has no spatial axis");
  require_fixed_from(1, context);
  const Shape kernel = global ? Shape(input.begin() + 2, input.end()) : node.integers("kernel_shape");
  Pool2d pool{plane_window(window_of(node, input, kernel)),
              input[0],
              input[1],
              !node.op.ends_with("MaxPool"),
              rounds_up(node),
              node.integer("count_include_pad", 0) != 0,
              node.find(kOfQuantized) != nullptr
                  ? dtype_of(context.graph.tensor(node.inputs[0]).type).value_or(DType::I8)
                  : context.dtype()};
  // A mean commutes with dequantisation, unless it counts padding that is not the zero point.
  const auto narrow =
      pool.average && context.options.allows_8_bits(node) ? source_of(node.inputs[0], context) : std::nullopt;
  const bool reads_8_bits = narrow && (!pool.count_pad || narrow->second.zero_point == 0) &&
                            pool.r > std::max(pool.pad_top, pool.pad_bottom) &&
                            pool.s > std::max(pool.pad_left, pool.pad_right) &&
                            pool.dilation_y * pool.dilation_x == 1;
  if (reads_8_bits) pool.dtype = narrow->second.dtype;
  Layer layer = context.plain_layer(
      make_pool2d(pool), {{"input", channels_last(reads_8_bits ? narrow->first : node.inputs[0], input)}},
      channels_last(node.outputs[0], {pool.n, pool.c, pool.p(), pool.q()}));
  if (reads_8_bits) layer.scaling.input = narrow->second;
  return layer;
}

std::optional<Layer> row_layer(const LayerContext& context) {
  const Node& node = context.node;
  if (node.op != "Softmax" && node.op != "LayerNormalization") return std::nullopt;
  require_one_result(context);
  const Shape& shape = context.shape(0);
  const auto [first, end] = normalised_axes(node, context.graph, shape.size());
  require_fixed_from(first, context);
  const Shape row(shape.begin() + first, shape.begin() + end);
  const Rows rows{product(Shape(shape.begin(), shape.begin() + first)), product(row),
                  product(Shape(shape.begin() + end, shape.end())), context.dtype()};
  Layer layer = context.plain_layer(
      node.op == "Softmax" ? make_softmax(rows)
                           : make_layer_norm(rows, static_cast<float>(node.number("epsilon", 1e-5))),
      {{"input", {node.inputs[0], shape}}}, {node.outputs[0], shape});
  if (const auto reordered = std::cmp_equal(end, shape.size())
                                 ? context.reordered_rows(node.inputs[0], product(row))
                                 : std::nullopt) {
    layer.inputs["input"] = reordered->root;
    layer.output = arranged_as(node.outputs[0], reordered->arrangement);
  }
  if (node.op != "Softmax")
    layer.inputs.insert(
        {{"weight", row_parameter(context, 1, row, 1)}, {"bias", row_parameter(context, 2, row, 0)}});
  return layer;
}

}  // namespace kernfit
