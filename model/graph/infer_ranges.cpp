// Follows a run's sizes through a node, by lowering it on stand-ins for its inputs. So an operator's rule is
// stated once, and what it assumes of a size is proved for the whole range.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ir/expr_extent.h"
#include "model/graph/ranged_shape.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

using namespace lowering;

constexpr std::int64_t kMostFormulas = 64;

void add_stand_ins(const Node& node, const Graph& graph, Scope& scope) {
  for (const std::string& name : node.inputs) {
    const Tensor& tensor = graph.tensor(name);
    if (!tensor.shape || !tensor.formulas.empty() || (tensor.constant && (tensor.values || tensor.load)))
      continue;
    scope.values[name] = scope.network
                             .add_storage(Network::Storage::Kind::Activation,
                                          dtype_of(tensor.type).value_or(DType::F32), *tensor.shape)
                             .with(extents_from(tensor.sizes()));
  }
}

/// In their simplest form. Empty unless they follow from the sizes alone.
std::vector<Expr> formulas_of(const Value& value, const SizeRanges& ranges) {
  if (!value.extents.empty() || product(value.shape()) > kMostFormulas) return {};
  std::vector<Expr> elements = value.elements();
  for (Expr& element : elements) {
    const expr::Code code(element);
    if (!code.tensors().empty() || !expr::value_at(element, most_of(ranges))) return {};
    if (const std::optional<Extent> extent = expr::extent_of(element, ranges))
      element = cast(expr::expression_of(*extent), element->type);
  }
  return elements;
}

void take_elements(const Value& value, const SizeRanges& ranges, Tensor& output) {
  const bool is_empty = product(value.shape()) == 0;
  output.formulas = formulas_of(value, ranges);
  output.constant = value.extents.empty() && (is_empty || !output.formulas.empty()) &&
                    std::ranges::all_of(output.formulas, &Expr::is_constant);
  output.values.reset();
  output.load = {};
  if (output.formulas.empty() && !output.constant) return;
  HostTensor& largest = output.values.emplace(HostTensor{value.dtype, value.shape()});
  for (const Expr& element : output.formulas) {
    const expr::Number number = expr::value_at(element, most_of(ranges)).value_or(expr::Number());
    const Expr constant({Expr::Kind::Constant, element->type, {}, number});
    largest.bytes += expr::Code(cast(constant, value.dtype)).evaluate({}, {}).bytes;
  }
  if (output.constant) output.formulas.clear();
}

void set_extents(const RangedShape& sizes, Tensor& output) {
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!sizes[axis].is_constant()) output.extents[axis] = sizes[axis];
  }
}

void lower_on_stand_ins(const Node& node, Graph& graph) {
  Scope scope{.network = {.ranges = graph.ranges, .finds_same_sizes = true}, .is_dry = true};
  add_stand_ins(node, graph, scope);
  scope.lower_node(node, graph);
  expect(scope.network.guards.empty(), "only a run can tell whether its sizes fit");
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    const Value value = scope.value_of(name, graph);
    Tensor& output = graph.tensors[name];
    set_extents(scope.network.ranged_shape(value), output);
    expect(output.extents.size() == value.extents.size(), "a size of it is no polynomial");
    const Tensor& input = graph.tensor(node.inputs[0]);
    output.regroups =
        !input.extents.empty() && (output.reshaped ? merged_axes(input.sizes()) != merged_axes(output.sizes())
                                                   : output.selection && value.formula);
    take_elements(value, graph.ranges, output);
  }
}

}  // namespace

void infer_ranges(const Node& node, Graph& graph) {
  const auto any_input = [&](auto holds) {
    return std::ranges::any_of(node.inputs,
                               [&](auto& name) { return std::invoke(holds, graph.tensor(name)); });
  };
  if (graph.ranges.empty() || node.op == "If" || !any_input(&Tensor::is_ranged)) return;
  const auto each_output = [&](auto change) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) change(graph.tensors[name]);
    }
  };
  each_output([](Tensor& output) { output.constant = false; });
  if (graph.tensor(node.outputs[0]).bounded) return;
  try {
    const ops::Operator& entry = ops::operator_for(node.op);
    if (!entry.ranges) return lower_on_stand_ins(node, graph);
    NodeContext context(node, graph);
    const RangedShape sizes = entry.ranges(context);
    each_output([](Tensor& output) { output.values.reset(); });
    set_extents(sizes, graph.tensors[node.outputs[0]]);
  } catch (const Mismatch&) {
    // Lowering the model takes such sizes as it takes counts, or says why it cannot.
    each_output([](Tensor& output) {
      output.bounded = true;
      output.constant = false;
      output.extents.clear();
      output.formulas.clear();
    });
  }
}

}  // namespace kernfit
