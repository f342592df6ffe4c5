#include "model/lowering/constants.h"

#include <algorithm>

#include "kernels/ops/workload_keys.h"
#include "model/graph/node_context.h"

namespace kernfit::lowering {
namespace {

std::optional<HostTensor> held_values(const Tensor& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor.type);
  if (!tensor.values || !tensor.shape || !dtype) return std::nullopt;
  HostTensor data{*dtype, *tensor.shape};
  for (const double value : *tensor.values) data.append(value);
  return data;
}

}  // namespace

void Constants::add(const Node& node, const Graph& graph) {
  for (const std::string& output : node.outputs) producers_[output] = {&node, &graph};
}

const Node* Constants::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() ? found->second.first : nullptr;
}

std::optional<HostTensor> Constants::evaluate(const std::string& name, const Graph& graph) const {
  const Tensor& tensor = graph.tensor(name);
  if (!tensor.constant) return std::nullopt;
  if (tensor.load) return tensor.load();
  const auto made = producers_.find(name);
  if (tensor.values || made == producers_.end()) return held_values(tensor);
  const auto [node, scope] = made->second;
  if (!tensor.reshaped && !tensor.selection) return fold(*node, *scope, name);
  const std::optional<HostTensor> input = evaluate(node->inputs[0], *scope);
  const std::optional<Strided> view = input ? tensor.view_from(Strided::dense(input->shape)) : std::nullopt;
  return input && view ? std::optional(gather(*input, *view)) : std::nullopt;
}

/// By the rules of inference, without their limit on size.
std::optional<HostTensor> Constants::fold(const Node& node, const Graph& graph,
                                          const std::string& name) const {
  const Rule* rule = rule_for(node.op);
  if (rule == nullptr) return std::nullopt;
  Graph operands{.opset = graph.opset};
  for (const std::string& input : node.inputs) {
    const std::optional<HostTensor> data = evaluate(input, graph);
    if (!data) continue;
    operands.tensors[input] = {graph.tensor(input).type, data->shape, true, data->numbers()};
  }
  try {
    NodeContext context(node, operands, kMostElements);
    (*rule)(context);
    return held_values(context.outputs().at(
        static_cast<std::size_t>(std::ranges::find(node.outputs, name) - node.outputs.begin())));
  } catch (const NotKnown&) {
    return std::nullopt;
  }
}

}  // namespace kernfit::lowering
