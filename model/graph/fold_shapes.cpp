// Folds the small constants that shapes are computed from, while those are being inferred.

#include "core/arithmetic.h"
#include "kernels/ir/expr_code.h"
#include "model/graph/passes.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

/// See Tensor::unrounded.
std::optional<double> unrounded_result(const Node& node, const Graph& graph, const Tensor& output) {
  if (output.reshaped || output.selection) return graph.tensor(node.inputs[0]).unrounded;
  const ops::Formula& formula = ops::operator_for(node.op).formula;
  ops::Operands operands{node};
  bool meets_16_bits = output.type == kFloat16 || output.type == kBfloat16;
  for (const std::string& name :
       std::span(node.inputs).first(node.op == "CastLike" ? 1 : node.inputs.size())) {
    const Tensor& input = graph.tensor(name);
    if (!formula || !input.values) return std::nullopt;
    const Expr exact = expr::element_of(*input.values, 0);
    operands.elements.push_back(input.unrounded ? expr::cast(*input.unrounded, DType::F32) : exact);
    meets_16_bits = meets_16_bits || input.unrounded;
  }
  return meets_16_bits ? std::optional(cast(formula(operands), DType::F32)->number.real) : std::nullopt;
}

}  // namespace

void fold_shape_arithmetic(const Node& node, Graph& graph) {
  const auto is_small = [&](const std::string& name) {
    const std::optional<Shape>& shape = graph.tensor(name).shape;
    return name.empty() || (shape && product(*shape) <= kMostFoldedValues);
  };
  if (!ops::operator_for(node.op).computes_shapes || !node.has_input(0) ||
      !graph.tensor(node.inputs[0]).values || !std::ranges::all_of(node.outputs, is_small))
    return;
  try {
    lowering::Scope scope{.is_inference = true};
    scope.lower_node(node, graph);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      const HostTensor values = scope.network.evaluate(scope.value_of(name, graph));
      Tensor& output = graph.tensors[name];
      output.values = values;
      output.constant = output.constant || (!output.bounded && values.elements() > 0);
      if (values.elements() == 1 && is_floating(output.type))
        output.unrounded = unrounded_result(node, graph, output);
    }
  } catch (const Mismatch&) {  // NOLINT(bugprone-empty-catch)
    // An input is not known yet. A build says what else is wrong.
  }
}

}  // namespace kernfit
