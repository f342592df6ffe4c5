#include "model/lowering/lower_model.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/strided.h"
#include "core/text.h"
#include "kernels/ops/slices.h"
#include "model/graph/passes.h"
#include "model/lowering/lower_graph.h"
#include "model/ops/registry.h"

namespace kernfit::lowering {
namespace {

/// Adds the values that are parameters, and all that those in `needed` are computed from.
void add_parameters(const Graph& graph, std::set<std::string>& needed) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const auto& attribute : node.attributes) {
      const Graph* branch = attribute.second.graph.get();
      if (branch == nullptr) continue;
      for (std::size_t i = 0; i < std::min(node.outputs.size(), branch->outputs.size()); ++i) {
        if (needed.contains(node.outputs[i])) needed.insert(branch->outputs[i]);
      }
      add_parameters(*branch, needed);
    }
    // Shapes are known without the data, and counts are left to run time.
    constexpr std::array kNeedNoValues = {"Shape", "Size", "NonZero", "Compress", "NonMaxSuppression"};
    const bool feeds_one =
        std::ranges::count(kNeedNoValues, node.op) == 0 &&
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.has_input(input) && (feeds_one || ops::operator_for(node.op).is_parameter(input)))
        needed.insert(node.inputs[input]);
    }
  }
}

void add_outputs(const Graph& graph, Scope& scope, Blockers& blockers) {
  for (const std::string& output : graph.outputs) {
    scope.network.current_name = output_job_name(output);
    scope.name_nodes({&output, 1});
    blockers.attempt(scope.network.current_name,
                     [&] { scope.network.add_output(output, scope.value_of(output, graph)); });
  }
}

void require_none(const Blockers& blockers) {
  if (const std::vector<std::string> reasons = blockers.reasons(); !reasons.empty())
    throw InputError(joined(reasons, "\n"));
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
    const std::optional<DType> dtype = dtype_of(input->type);
    if (!dtype || (input->dims && !std::ranges::equal(*input->dims, data.shape, fits)))
      throw input_error("the input '{}' cannot be {}: the model declares another type or shape",
                        printable(name), data.type_text());
    graph.tensors[name] = constant_of(data.as_input(*dtype, name), input->type);
    graph.inputs.erase(input);
  }
}

std::vector<std::string> parameter_inputs(const Graph& graph) {
  std::set<std::string> needed;
  add_parameters(graph, needed);
  for (const Node& node : graph.nodes) {
    // With its condition known, only one branch need be built.
    if (node.op == "If" && node.has_input(0)) needed.insert(node.inputs[0]);
  }
  std::vector<std::string> names;
  for (const DeclaredTensor& input : graph.inputs) {
    if (needed.contains(input.name)) names.push_back(input.name);
  }
  return names;
}

void prepare(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  require_matching_nodes(graph, options);
  mark_integer_products(graph);
  infer_shapes(graph, options, notices);
  replace_patterns(graph, options);
  keep_in_8_bits(graph, options);
}

Scope lower_nodes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  prepare(graph, options, notices);
  Scope scope;
  require_none(lower_graph(graph, options, scope));
  return scope;
}

Network lower_model(Graph graph, const ModelOptions& options, std::vector<std::string>& notices) {
  prepare(graph, options, notices);
  Scope scope;
  Blockers blockers = lower_graph(graph, options, scope);
  add_outputs(graph, scope, blockers);
  require_none(blockers);
  scope.network.add_status();
  scope.network.drop_unread_jobs();
  scope.network.fold_constants();
  return std::move(scope.network);
}

Outline outline_of(const Graph& graph, const ModelOptions& options) {
  Scope scope{.is_dry = true};
  Blockers blockers = lower_graph(graph, options, scope);
  add_outputs(graph, scope, blockers);
  scope.network.drop_unread_jobs();
  return {std::move(scope.network), std::move(scope.operations), blockers.reasons()};
}

Network lower_operation(const OperationPtr& operation, const std::map<std::string, HostTensor>& constants) {
  Network network;
  Network::Job job{operation->label(), operation};
  std::map<std::string, HostTensor> unused = constants;
  for (const Buffer& buffer : operation->program().plan.buffers) {
    if (buffer.name == kSurroundings) continue;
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
