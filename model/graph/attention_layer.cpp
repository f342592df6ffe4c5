#include <algorithm>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/ops/attention/attention.h"
#include "model/graph/layer.h"
#include "model/graph/passes.h"
#include "model/graph/ranged_shape.h"

namespace kernfit {
namespace {

/// Queries, keys or values as [b, h, rows, d].
struct Heads {
  Operand root;
  Strided view;
};

/// The view of all three operands as one tensor [b, h, s, d, 3], if they are its thirds.
std::optional<Strided> as_one(const std::array<Heads, 3>& operands) {
  Strided all = operands[0].view;
  const std::int64_t step = operands[1].view.offset;
  for (std::int64_t offset = 0; const auto& [root, view] : operands) {
    if (root.value != operands[0].root.value || view.shape != all.shape ||
        view.offset != std::exchange(offset, offset + step))
      return std::nullopt;
    for (std::size_t axis = 0; axis < 4; ++axis) {
      if (view.shape[axis] > 1 && view.strides[axis] != all.strides[axis]) return std::nullopt;
    }
  }
  all.shape.push_back(3);
  all.strides.push_back(step);
  const Shape order = all.memory_order();
  const bool whole =
      product(all.shape) == product(operands[0].root.shape) && std::ranges::min(all.strides) >= 0;
  return whole && order.back() == 3 && all.permuted(order).is_dense() ? std::optional(all) : std::nullopt;
}

/// The kernels find the parts and the heads of one tensor at fixed distances.
bool has_range_within_parts(const Strided& all, const RangedShape& queries) {
  const std::int64_t outer = std::max(all.strides[1], all.strides[4]);
  return (!product_of({queries.begin(), queries.end() - 2}).is_constant() && all.strides[0] <= outer) ||
         (!queries[queries.size() - 2].is_constant() && all.strides[2] <= outer);
}

/// How many neighbouring heads are copies of one another.
std::int64_t repeats_of(const Arrangement& arrangement, const Shape& shape) {
  for (std::int64_t group = shape[1]; group > 1; --group) {
    const auto view = shape[1] % group == 0
                          ? arrangement.view.reshaped({shape[0], shape[1] / group, group, shape[2], shape[3]})
                          : std::nullopt;
    if (view && view->strides[2] == 0) return group;
  }
  return 1;
}

/// With one head for each group.
Heads heads_of(const LayerContext& context, std::size_t input, const Shape& shape, std::int64_t group) {
  const Traced traced = context.trace(context.input(input));
  const std::optional<Strided> view =
      traced.arrangement.view.reshaped({shape[0], shape[1] / group, group, shape[2], shape[3]});
  if (!view) return {{context.input(input), shape}, Strided::dense(shape)};
  Heads heads{traced.root, *view};
  heads.view.shape.erase(heads.view.shape.begin() + 2);
  heads.view.strides.erase(heads.view.strides.begin() + 2);
  return heads;
}

/// Gives the buffer "mask", if there is one.
std::map<std::string, Operand> take_mask(const LayerContext& context, Attention& attention) {
  attention.causal = context.node.integer("causal", 0) != 0;
  if (!context.node.has_input(3)) return {};
  attention.bias = context.node.integer("padding", 0) != 0 ? Attention::Bias::Padding : Attention::Bias::Full;
  if (attention.bias == Attention::Bias::Full) {
    attention.bias_h = std::min(context.shape(3)[1], attention.h);
    attention.bias_b =
        context.shape(3)[0] * context.shape(3)[1] / std::max<std::int64_t>(attention.bias_h, 1);
  }
  return {{"mask", {context.input(3), attention.mask_shape()}}};
}

}  // namespace

std::optional<Layer> attention_layer(const LayerContext& context) {
  const Node& node = context.node;
  if (node.op != kAttentionOp) return std::nullopt;
  const std::span<const std::int64_t> queries = context.shape(0);
  const auto leading = queries.first(queries.size() - 2);
  // PyTorch's own attention has the batch and the heads as one axis.
  const RangedShape sizes = context.graph.tensor(node.inputs[0]).sizes();
  const std::int64_t heads = leading.empty() ? 1 : sizes[leading.size() - 1].step();
  Attention attention{product(leading) / std::max<std::int64_t>(heads, 1),
                      heads,
                      queries[queries.size() - 2],
                      context.shape(1).back(),
                      queries.back(),
                      static_cast<float>(node.number("scale", 1)),
                      "",
                      context.dtype()};
  const auto [b, h, s, kv, d] = std::array{attention.b, heads, attention.s, attention.kv, attention.d};
  const std::array<Shape, 3> shapes = {Shape{b, h, s, d}, Shape{b, h, d, kv}, Shape{b, h, kv, d}};
  const auto repeats = [&](std::size_t i) {
    return repeats_of(context.trace(node.inputs[i]).arrangement, shapes.at(i));
  };
  const std::int64_t group = attention.group =
      context.options.plain_attention_only ? 1 : std::gcd(repeats(1), repeats(2));
  std::array operands = {heads_of(context, 0, shapes[0], 1), heads_of(context, 1, shapes[1], group),
                         heads_of(context, 2, shapes[2], group)};
  operands[1].view = operands[1].view.permuted({0, 1, 3, 2});

  // The layout is the one that the queries already have, so that nothing is copied.
  std::optional<Strided> packed = as_one(operands);
  if (packed && has_range_within_parts(*packed, sizes)) packed.reset();
  Shape order = packed.value_or(operands[0].view).memory_order();
  std::erase(order, 3);
  order.push_back(3);
  for (const std::int64_t axis : order)
    attention.layout += std::string_view("bhsd3").at(static_cast<std::size_t>(axis));
  std::erase(order, 4);
  if (const Shape sides = node.integers("windows"); sides.size() == 6)
    attention.windows = {{sides[0], sides[1]}, {sides[2], sides[3]}, {sides[4], sides[5]}};
  std::map<std::string, Operand> inputs = take_mask(context, attention);
  Layer layer =
      context.plain_layer(make_attention(attention), std::move(inputs), {node.outputs[0], shapes[0], order});
  if (packed) {
    layer.inputs["qkv"] = operands[0].root;
    return layer;
  }
  Shape key_order = order;
  for (std::int64_t& axis : key_order) axis = axis < 2 ? axis : 5 - axis;
  layer.inputs.insert({{"query", {node.inputs[0], shapes[0], order}},
                       {"key", {node.inputs[1], shapes[1], key_order, 1, group}},
                       {"value", {node.inputs[2], shapes[2], order, 1, group}}});
  // One that is a whole buffer in that layout is taken as that, whatever changes of shape lie in between.
  for (std::size_t i = 0; const char* name : {"query", "key", "value"}) {
    const auto& [root, view] = operands.at(i++);
    if (view.offset == 0 && product(view.shape) == product(root.shape) && view.permuted(order).is_dense())
      layer.inputs[name] = root;
  }
  return layer;
}

}  // namespace kernfit
