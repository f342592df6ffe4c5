#include "model/lowering/lower_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/strided.h"
#include "core/text.h"
#include "kernels/ops/operation.h"
#include "model/graph/passes.h"
#include "model/ops/registry.h"

namespace kernfit::lowering {
namespace {

/// The branch of an If that a constant condition takes; null for any other node.
const Graph* taken_branch(const Node& node, const Graph& graph) {
  const std::optional<double> condition =
      node.op == "If" && node.has_input(0) ? graph.scalar(node.inputs[0]) : std::nullopt;
  const Attribute* branch = condition ? node.find(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
  return branch != nullptr ? branch->graph.get() : nullptr;
}

void find_unsupported(const Graph& graph, std::set<std::string>& found) {
  for (const Node& node : graph.nodes) {
    if (const Graph* branch = taken_branch(node, graph)) {
      find_unsupported(*branch, found);
    } else if (!ops::operator_for(node.op).is_supported()) {
      found.insert(node.op == "If" ? "If on a condition that depends on the data" : printable(node.op));
    } else if (const std::string_view rule = ops::outdated_rule(node, graph); !rule.empty()) {
      throw input_error("{} cannot be built: in opset {}, {}; convert the model to opset 9 or later",
                        node.describe(), graph.opset, rule);
    }
  }
}

void require_supported(const Graph& graph) {
  std::set<std::string> found;
  find_unsupported(graph, found);
  for (const std::string& op : found) {
    if (contains(op, "uantizeLinear") || contains(op, "QLinear") || op.ends_with("Integer"))
      throw input_error(
          "it has {} nodes, and quantised models are not supported; export the model in floating "
          "point, and use --dtype f16",
          op);
  }
  if (!found.empty())
    throw input_error("these operators are not supported: {}; docs/operators.md lists those that are",
                      fmt::join(found, ", "));
}

void lower_constant(const Node& node, const Graph& graph, const Connections& connections, Scope& scope) {
  for (const std::string& output : node.outputs) {
    const Node* reader =
        connections.readers(output).size() == 1 ? connections.readers(output).front() : nullptr;
    if (reader != nullptr && ops::operator_for(reader->op).formula && !reader->outputs.empty() &&
        graph.is_folded(*reader) && graph.tensor(reader->outputs[0]).shape == graph.tensor(output).shape)
      scope.read_once.insert(output);
  }
  const auto is_known = [&](const std::string& name) {
    return name.empty() || graph.tensor(name).values || graph.tensor(name).load;
  };
  try {
    if (!std::ranges::all_of(node.outputs, is_known)) scope.lower_node(node, graph);
  } catch (const Mismatch& mismatch) {
    for (const std::string& output : node.outputs) scope.failures[output] = mismatch.what();
  }
}

void lower_graph(const Graph& graph, const ModelOptions& options, Scope& scope) {
  const Layers layers(graph, options);
  std::unordered_map<const Node*, const Layer*> by_last;
  for (const Layer& layer : layers.all()) by_last[layer.last] = &layer;
  for (const auto& [node, reason] : layers.left_out()) {
    if (!ops::operator_for(node->op).lower)
      throw input_error("{} cannot be built: {}", node->describe(), reason);
  }
  for (const Node& node : graph.nodes) {
    const auto layer = by_last.find(&node);
    scope.network.current_name = (layer != by_last.end() ? *layer->second->first : node).describe();
    try {
      if (layer != by_last.end()) {
        scope.lower_layer(*layer->second, graph);
      } else if (const Graph* branch = taken_branch(node, graph)) {
        lower_graph(*branch, options, scope);
        for (std::size_t i = 0; i < std::min(node.outputs.size(), branch->outputs.size()); ++i)
          scope.values[node.outputs[i]] = scope.value_of(branch->outputs[i], *branch);
      } else if (graph.is_folded(node)) {
        lower_constant(node, graph, layers.connections(), scope);
      } else if (!layers.covers(node)) {
        scope.lower_node(node, graph);
      }
    } catch (const Mismatch& mismatch) {
      throw input_error("{} cannot be built: {}", scope.network.current_name, mismatch.what());
    }
  }
}

bool is_parameter(const Node& node, std::size_t input) {
  return node.op == "If" || (input < 32 && (ops::operator_for(node.op).parameters >> input & 1U) != 0);
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// A packing's source after its weight transform.
Value transformed_value(Network& network, const Value& source, const Packing& packing) {
  if (packing.transform.empty()) return source;
  const auto axis = static_cast<std::size_t>(packing.transform_axis);
  const std::int64_t length = packing.view[axis];
  HostTensor factors{DType::F32, {std::ssize(packing.transform) / length, length}};
  for (const double factor : packing.transform) factors.append(factor);
  return Value::computed(source.dtype, transformed_view(packing),
                         [=, matrix = network.add_constant(factors)](const Index& place) {
                           return loop(length, cast(0, DType::F32), [&](const Expr& i, const Expr& sum) {
                             Index from = place;
                             from[axis] = i;
                             return sum + matrix.at({place[axis], i}) * source.at(from);
                           });
                         });
}

}  // namespace

void bind_constants(Graph& graph, const std::map<std::string, HostTensor>& constants) {
  for (const auto& [name, data] : constants) {
    const auto input = std::ranges::find(graph.inputs, name, &DeclaredTensor::name);
    if (input == graph.inputs.end()) throw input_error("--input: there is no input '{}'", printable(name));
    const auto fits = [](const DeclaredTensor::Dim& dim, std::int64_t size) {
      return dim.size.value_or(size) == size;
    };
    if (dtype_of(input->type) != data.dtype ||
        (input->dims && !std::ranges::equal(*input->dims, data.shape, fits)))
      throw input_error("the input '{}' cannot be {}: the model declares another type or shape",
                        printable(name), data.type_text());
    Tensor& tensor = graph.tensors[name] = {
        .type = input->type, .shape = data.shape, .constant = true, .load = [held = data] { return held; }};
    if (data.elements() <= kMostFoldedValues) tensor.values = data;
    graph.inputs.erase(input);
  }
}

std::vector<std::string> parameter_inputs(const Graph& graph) {
  std::set<std::string> needed;
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    const bool feeds_one =
        node.op != "Shape" && node.op != "Size" &&
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.has_input(input) && (feeds_one || is_parameter(node, input)))
        needed.insert(node.inputs[input]);
    }
  }
  std::vector<std::string> names;
  for (const DeclaredTensor& input : graph.inputs) {
    if (needed.contains(input.name)) names.push_back(input.name);
  }
  return names;
}

Scope lower_nodes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  for (const DeclaredTensor& input : graph.inputs) {
    if (!dtype_of(input.type))
      throw input_error("the input '{}' is no tensor of plain numbers", printable(input.name));
  }
  infer_shapes(graph, options, notices);
  replace_patterns(graph);
  require_supported(graph);
  Scope scope;
  for (const DeclaredTensor& input : graph.inputs) {
    scope.values[input.name] = scope.network.add_input(input.name, dtype_of(input.type).value_or(DType::F32),
                                                       graph.tensor(input.name).shape.value_or(Shape{}));
  }
  lower_graph(graph, options, scope);
  return scope;
}

Network lower_model(Graph graph, const ModelOptions& options, std::vector<std::string>& notices) {
  Scope scope = lower_nodes(graph, options, notices);
  for (const std::string& output : graph.outputs) {
    scope.network.current_name = fmt::format("output '{}'", printable(output));
    try {
      scope.network.add_output(output, scope.value_of(output, graph));
    } catch (const Mismatch& mismatch) {
      throw InputError(mismatch.what());
    }
  }
  scope.network.fold_constants();
  return std::move(scope.network);
}

Network lower_operation(const OperationPtr& operation, const std::map<std::string, HostTensor>& constants) {
  Network network;
  Network::Job job{operation->label(), operation};
  std::map<std::string, HostTensor> unused = constants;
  for (const Buffer& buffer : operation->program().plan.buffers) {
    const DType dtype = storage_type(buffer.dtype);
    Value value;
    if (buffer.role == BufferRole::Output) {
      network.add_output(
          buffer.name, value = network.add_storage(Network::Storage::Kind::Activation, dtype, buffer.shape));
    } else if (const auto given = unused.extract(buffer.name)) {
      if (without_ones(given.mapped().shape) != without_ones(buffer.shape))
        throw input_error("the input '{}' must be {}, not {}", buffer.name,
                          HostTensor{dtype, buffer.shape}.type_text(), given.mapped().type_text());
      value = network.add_constant(given.mapped().as(dtype));
    } else {
      value = network.add_input(buffer.name, dtype, buffer.shape);
    }
    job.buffers[buffer.name] = {value.storage};
  }
  if (!unused.empty()) throw input_error("--input: there is no input '{}'", printable(unused.begin()->first));
  network.jobs.push_back(std::move(job));
  return network;
}

Value packed(Network& network, const Value& weights, const Packing& packing) {
  const auto element = [source = transformed_value(network, weights.reshaped(packing.view), packing),
                        dims = packing.dims](const Index& place) {
    Index from(source.shape().size());
    for (std::size_t i = 0; const auto& [axis, step, extent] : dims) {
      Expr& along = from[static_cast<std::size_t>(axis)];
      along = along + place[i++] * step;
    }
    Expr inside = true;
    for (std::size_t axis = 0; axis < from.size(); ++axis)
      inside = inside && from[axis] < source.shape()[axis];
    return if_else(inside, source.at(from), 0);
  };
  return Value::computed(weights.dtype, mapped(packing.dims, &Packing::Dim::extent), element);
}

}  // namespace kernfit::lowering
