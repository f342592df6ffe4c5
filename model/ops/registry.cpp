#include "model/ops/registry.h"

#include "core/arithmetic.h"

namespace kernfit::ops {

void Registry::add_shape_arithmetic(Entries more) {
  for (auto& entry : more) entry.second.computes_shapes = true;
  add(std::move(more));
}

const Registry::Entries& all_operators() {
  static const Registry registry = [] {
    Registry all;
    for (const auto add :
         {add_attention, add_constants,  add_einsum, add_elementwise, add_indexing,     add_joining,
          add_layers,    add_microsoft,  add_norms,  add_pooling,     add_quantization, add_quantized_layers,
          add_recurrent, add_reductions, add_resize, add_sampling,    add_scans,        add_scatter,
          add_top_k,     add_views})
      add(all);
    return all;
  }();
  return registry.entries;
}

const Operator& operator_for(std::string_view op) {
  static const Operator unknown;
  const auto found = all_operators().find(op);
  return found != all_operators().end() ? found->second : unknown;
}

RangedShape range_of_images(const NodeContext& context) {
  const Node& node = context.node();
  const Tensor& images = context.input(0);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor& input = context.graph().tensor(node.inputs[i]);
    const bool has_images = i == 0 || node.op == "GridSample";
    expect(has_images ? input.extents == images.extents && input.extents.size() == input.extents.count(0)
                      : input.extents.empty() && (input.formulas.empty() || (node.op == "Resize" && i == 3)),
           "only its images can be a range");
  }
  RangedShape sizes = context.graph().tensor(node.outputs[0]).sizes();
  expect(sizes.at(0) == context.shape(0).at(0), "it changes the number of images");
  sizes[0] = images.sizes()[0];
  return sizes;
}

std::string_view outdated_rule(const Node& node, const Graph& graph) {
  const auto before = [&](std::int64_t opset, std::string_view op) {
    return graph.opset < opset && node.op == op;
  };
  const auto shape = [&](std::size_t input) {
    return node.has_input(input) ? graph.tensor(node.inputs[input]).shape.value_or(Shape{}) : Shape{};
  };
  const std::int64_t last_axes = std::ssize(shape(0)) - std::ssize(shape(1));
  const bool broadcasts = graph.opset < 7 && operator_for(node.op).formula && product(shape(1)) != 1;
  if (broadcasts && node.integer("axis", last_axes) != last_axes) return "it broadcasts from 'axis' on";
  if (broadcasts && node.op == "PRelu" && shape(0) != shape(1) && last_axes != 1)
    return "its slope is by channel";
  if ((before(7, "BatchNormalization") || before(7, "Dropout")) && node.integer("is_test", 0) == 0)
    return "it is in training mode unless 'is_test' is set";
  if (before(9, "BatchNormalization") && node.integer("spatial", 1) == 0 && shape(0).size() > 2)
    return "its statistics are by element";
  if (before(4, "Concat") && node.find("axis") == nullptr) return "it joins axis 1 by default";
  return before(2, "Pad") || before(6, "Cast") || before(6, "Tile") || before(7, "Upsample")
             ? "it takes other attributes and inputs"
             : "";
}

}  // namespace kernfit::ops
