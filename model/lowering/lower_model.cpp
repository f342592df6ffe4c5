#include "model/lowering/lower_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/text.h"
#include "core/weight_transform.h"
#include "kernels/ops/family.h"
#include "kernfit/errors.h"
#include "model/graph/infer.h"
#include "model/graph/patterns.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

/// The branch of an If that a constant condition takes; null for any other node.
const Graph* taken_branch(const Node& node, const Graph& graph) {
  const std::optional<double> condition =
      node.op == "If" && node.has_input(0) ? graph.scalar(node.inputs[0]) : std::nullopt;
  const Attribute* branch = condition ? node.find(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
  return branch != nullptr ? branch->graph.get() : nullptr;
}

bool is_supported(const std::string& op) {
  static const std::set<std::string, std::less<>> others = {"Conv",
                                                            "ConvTranspose",
                                                            "Gemm",
                                                            "MatMul",
                                                            "NonMaxSuppression",
                                                            std::string(kAttentionOp),
                                                            "Constant",
                                                            "ConstantOfShape",
                                                            "Range",
                                                            "Shape",
                                                            "Size"};
  return all_lowerers().contains(op) || others.contains(op);
}

void find_unsupported(const Graph& graph, std::set<std::string>& found) {
  for (const Node& node : graph.nodes) {
    if (const Graph* branch = taken_branch(node, graph)) {
      find_unsupported(*branch, found);
    } else if (!is_supported(node.op)) {
      found.insert(node.op == "If" ? "If on a condition that depends on the data" : printable(node.op));
    }
  }
}

void require_supported(const Graph& graph) {
  std::set<std::string> found;
  find_unsupported(graph, found);
  for (const std::string& op : found) {
    if (contains(op, "uantizeLinear") || contains(op, "QLinear") || op.ends_with("Integer")) {
      throw InputError(
          fmt::format("it has {} nodes, and quantised models are not supported; export the model in floating "
                      "point, and use --dtype f16",
                      op));
    }
  }
  if (!found.empty())
    throw InputError(
        fmt::format("these operators are not supported: {}; docs/operators.md lists those that are",
                    fmt::join(found, ", ")));
}

void lower_graph(const Graph& graph, const ModelOptions& options, Scope& scope) {
  const Layers layers(graph, options);
  std::unordered_map<const Node*, const Layer*> by_last;
  for (const Layer& layer : layers.all()) by_last[layer.last] = &layer;
  for (const auto& [node, reason] : layers.left_out()) {
    if (!all_lowerers().contains(node->op))
      throw InputError(fmt::format("{} cannot be built: {}", node->describe(), reason));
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
        scope.constants.add(node, graph);
      } else if (!layers.covers(node)) {
        expect(all_lowerers().contains(node.op), "it needs a size or a value that is only known at run time");
        scope.lower_node(node, graph);
      }
    } catch (const Mismatch& mismatch) {
      throw InputError(fmt::format("{} cannot be built: {}", scope.network.current_name, mismatch.what()));
    }
  }
}

/// The positions of an operator's inputs that are no data.
bool is_parameter(const Node& node, std::size_t input) {
  static const std::set<std::string> after_first = {"Dropout", "Expand",    "Reshape", "Resize",
                                                    "Slice",   "Split",     "Squeeze", "Tile",
                                                    "TopK",    "Unsqueeze", "Upsample"};
  if (node.op == "ConstantOfShape" || node.op == "Range" || node.op == "If") return true;
  if (node.op == "NonMaxSuppression") return input >= 2;
  return node.op == "Pad" ? input % 2 == 1
                          : input >= 1 && (after_first.contains(node.op) || node.op.starts_with("Reduce"));
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// The view of a packing's source, times its mix.
Value transformed_value(const Value& source, const Packing& packing) {
  if (packing.transform.empty()) return source;
  return Value::computed(source.dtype, transformed_view(packing), [source, packing](Code& code, Index place) {
    const auto axis = static_cast<std::size_t>(packing.transform_axis);
    std::vector<std::string> factors(packing.transform.size());
    std::ranges::transform(packing.transform, factors.begin(), std::bind_front(literal, source.dtype));
    code.statement("static const float mix[] = {{{}}};", fmt::join(factors, ", "));
    std::string sum = code.variable("float", "0");
    const std::string row = std::exchange(place[axis], code.open_loop(packing.view[axis]));
    code.statement("{} += mix[{} * {} + {}] * {};", sum, row, packing.view[axis], place[axis],
                   source.at(code, place));
    code.close();
    return sum;
  });
}

}  // namespace

void bind_constants(Graph& graph, const std::map<std::string, HostTensor>& constants) {
  for (const auto& [name, data] : constants) {
    const auto input = std::ranges::find(graph.inputs, name, &DeclaredTensor::name);
    if (input == graph.inputs.end())
      throw InputError(fmt::format("--input: there is no input '{}'", printable(name)));
    const auto fits = [](const DeclaredTensor::Dim& dim, std::int64_t size) {
      return dim.size.value_or(size) == size;
    };
    if (dtype_of(input->type) != data.dtype ||
        (input->dims && !std::ranges::equal(*input->dims, data.shape, fits))) {
      throw InputError(fmt::format("the input '{}' cannot be {}: the model declares another type or shape",
                                   printable(name), data.type_text()));
    }
    Tensor& tensor = graph.tensors[name] = {
        .type = input->type, .shape = data.shape, .constant = true, .load = [held = data] { return held; }};
    if (data.elements() <= kMostFoldedValues) tensor.values = data.numbers();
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

Network lower_model(Graph graph, const ModelOptions& options, std::vector<std::string>& notices) {
  for (const DeclaredTensor& input : graph.inputs) {
    if (!dtype_of(input.type))
      throw InputError(fmt::format("the input '{}' is no tensor of plain numbers", printable(input.name)));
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
  for (const std::string& output : graph.outputs) {
    scope.network.current_name = fmt::format("output '{}'", printable(output));
    try {
      scope.network.add_output(output, scope.value_of(output, graph));
    } catch (const Mismatch& mismatch) {
      throw InputError(mismatch.what());
    }
  }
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
        throw InputError(fmt::format("the input '{}' must be {}, not {}", buffer.name,
                                     HostTensor{dtype, buffer.shape}.type_text(),
                                     given.mapped().type_text()));
      value = network.add_constant(given.mapped().as(dtype));
    } else {
      value = network.add_input(buffer.name, dtype, buffer.shape);
    }
    job.buffers[buffer.name] = {value.storage};
  }
  if (!unused.empty())
    throw InputError(fmt::format("--input: there is no input '{}'", printable(unused.begin()->first)));
  network.jobs.push_back(std::move(job));
  return network;
}

Value packed(const Value& source, const Packing& packing) {
  Shape shape;
  for (const Packing::Dim& dim : packing.dims) shape.push_back(dim.extent);
  return Value::computed(source.dtype, shape,
                         [source = transformed_value(source.reshaped(packing.view), packing),
                          dims = packing.dims](Code& code, const Index& place) {
                           Index from(source.shape().size());
                           std::string inside = "true";
                           for (std::size_t axis = 0; axis < from.size(); ++axis) {
                             Shape steps(dims.size());
                             for (std::size_t i = 0; i < dims.size(); ++i)
                               steps[i] = std::cmp_equal(dims[i].axis, axis) ? dims[i].step : 0;
                             const std::string along = code.position_of(place, steps);
                             inside += fmt::format(" && {} < {}", along, source.shape()[axis]);
                             from[axis] = code.index("kf::min({}, {})", along, source.shape()[axis] - 1);
                           }
                           return code.let(source.dtype, "{} ? {} : 0", inside, source.at(code, from));
                         });
}

}  // namespace kernfit::lowering
