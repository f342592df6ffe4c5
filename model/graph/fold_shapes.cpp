// Folds the small constants that shapes are computed from, while those are being inferred.

#include <ranges>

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

bool is_small(const Tensor& tensor) { return tensor.shape && product(*tensor.shape) <= kMostFoldedValues; }

void fold(const Node& node, Graph& graph) {
  const auto fits = [&](const std::string& name) { return name.empty() || is_small(graph.tensor(name)); };
  if (!node.has_input(0) || !graph.tensor(node.inputs[0]).values || !std::ranges::all_of(node.outputs, fits))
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

}  // namespace

void fold_shape_arithmetic(const Node& node, Graph& graph) {
  if (ops::operator_for(node.op).computes_shapes) fold(node, graph);
}

void fold_parameters(const Node& node, Graph& graph) {
  std::unordered_set<std::string> wanted;
  const auto want = [&](const std::string& name) {
    const Tensor& tensor = graph.tensor(name);
    if (!name.empty() && tensor.constant && !tensor.values && is_small(tensor)) wanted.insert(name);
  };
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (ops::operator_for(node.op).is_parameter(i)) want(node.inputs[i]);
  }
  std::vector<const Node*> producers;
  for (const Node& earlier : std::views::reverse(graph.nodes)) {
    if (wanted.empty()) break;
    const std::size_t before = wanted.size();
    for (const std::string& name : earlier.outputs) wanted.erase(name);
    if (wanted.size() == before) continue;
    producers.push_back(&earlier);
    std::ranges::for_each(earlier.inputs, want);
  }
  for (const Node* producer : std::views::reverse(producers)) fold(*producer, graph);
}

}  // namespace kernfit
