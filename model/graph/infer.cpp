#include <algorithm>
#include <set>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/graph/passes.h"
#include "model/graph/ranged_shape.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

constexpr std::int64_t kNewestOpset = 29;
constexpr std::size_t kMostMismatchNotices = 5;

/// More products than this are not folded on the host, and run as a layer.
constexpr std::int64_t kMostFoldedProducts = std::int64_t{1} << 22;

/// What the branch gives that a constant condition takes, and otherwise room for what either gives.
void infer_if(NodeContext& context) {
  const auto result_of = [&](bool is_then, std::size_t output) {
    const Attribute* attribute = context.node().find(is_then ? "then_branch" : "else_branch");
    expect(attribute != nullptr && attribute->graph, "a branch is missing");
    return attribute->graph->tensor(attribute->graph->outputs.at(output));
  };
  const Tensor& condition = context.input(0);
  const bool is_then = !condition.values || condition.values->at(0) != 0;
  for (std::size_t i = 0; i < context.outputs().size(); ++i) {
    const Tensor taken = result_of(is_then, i);
    const Tensor other = result_of(!is_then, i);
    Tensor& output = context.outputs()[i];
    if (condition.values && !condition.values_vary()) {
      output = {.type = taken.type,
                .shape = taken.shape,
                .constant = taken.constant,
                .values = taken.values,
                .bounded = taken.bounded,
                .unrounded = taken.unrounded,
                .extents = taken.extents,
                .formulas = taken.formulas};
      continue;
    }
    if (!taken.shape) continue;
    Shape shape = taken.shape.value_or(Shape{});
    const Shape others = other.shape.value_or(shape);
    expect(others.size() == shape.size() || condition.values, "the rank of its output depends on the data");
    if (others.size() == shape.size()) std::ranges::transform(shape, others, shape.begin(), std::ranges::max);
    output = {.type = taken.type,
              .shape = shape,
              .values = condition.values && shape == taken.shape ? taken.values : std::nullopt,
              .bounded = condition.values_vary() || taken.bounded || other.bounded || taken.is_ranged() ||
                         other.is_ranged() || taken.shape != other.shape};
  }
}

/// Whether the host computes the node where its inputs are constants.
bool is_foldable(NodeContext& context) {
  const ops::Operator& entry = ops::operator_for(context.node().op);
  if (!entry.tuned) return true;
  return entry.lower && saturating_multiply(product(context.outputs()[0].shape.value_or(Shape{})),
                                            context.shape(0).back()) <= kMostFoldedProducts;
}

void apply_rule(NodeContext& context) {
  const auto any_input = [&](auto holds) {
    return std::ranges::any_of(context.node().inputs, [&](const std::string& name) {
      return !name.empty() && holds(context.graph().tensor(name));
    });
  };
  ops::operator_for(context.node().op).infer(context);
  const bool bounded = any_input([](const Tensor& input) { return input.bounded; });
  const bool constant =
      !any_input([](const Tensor& input) { return !input.constant; }) && is_foldable(context);
  for (Tensor& output : context.outputs()) {
    output.bounded = output.bounded || bounded;
    output.constant = !output.bounded && (output.constant || constant);
  }
}

class Inference {
 public:
  Inference(InputSizes sizes, std::vector<std::string>& notices)
      : sizes_(std::move(sizes)), notices_(notices) {}

  void run(Graph& graph) {
    for (Node& node : std::exchange(graph.nodes, {})) {
      for (auto& attribute : node.attributes) {
        if (!attribute.second.graph) continue;
        attribute.second.graph->parent = &graph;
        attribute.second.graph->opset = graph.opset;
        attribute.second.graph->ranges = graph.ranges;
        run(*attribute.second.graph);
      }
      if (node.op == "Reshape") rebatch(node, graph);
      std::ranges::move(inferred(node, graph), std::back_inserter(graph.nodes));
      for (const std::string& output : node.outputs) {
        if (!output.empty() && !graph.tensors[output].shape)
          take_declared(graph, output, graph.tensors[output]);
      }
    }
  }

 private:
  std::vector<Node> inferred(const Node& node, Graph& graph) {
    const ops::Operator& entry = ops::operator_for(node.op);
    if (!entry.infer && !entry.expand && node.op != "If" && unknown_.insert(node.op).second) {
      notices_.push_back(
          fmt::format("the operator {} is unknown; layers after it are found only where the model "
                      "declares their shapes",
                      printable(node.op)));
    }
    std::string fault;
    try {
      fold_parameters(node, graph);
      return infer_node(node, graph);
    } catch (const Mismatch& mismatch) {
      fault = mismatch.what();
    } catch (const std::out_of_range&) {
      fault = "an operand has too few axes or values";
    } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): a build says which shape is missing
    }
    if (!fault.empty()) report(node, fault);
    for (const std::string& output : node.outputs) {
      if (!output.empty()) graph.tensors[output] = {.fault = fault};
    }
    return {node};
  }

  void report(const Node& node, std::string_view cause) {
    const std::string message =
        fmt::format("{}: {}{}", node.describe(), cause,
                    sizes_.overridden ? " (the model was exported for another input shape)" : "");
    if (node.op == "Conv") throw InputError(message);
    if (++mismatches_ <= kMostMismatchNotices) notices_.push_back(message);
  }

  /// Exporters bake a fixed batch into the shapes that Reshape takes, so those follow `--batch`.
  void rebatch(Node& node, Graph& graph) const {
    const bool has_range = sizes_.batch_range && !graph.ranges.empty();
    if ((sizes_.old_batch == sizes_.new_batch && !has_range) || sizes_.old_batch == 0 ||
        node.inputs.size() != 2)
      return;
    const Tensor& data = graph.tensor(node.inputs[0]);
    const Tensor& target = graph.tensor(node.inputs[1]);
    if (data.constant || !data.shape || !target.values || target.values_vary() ||
        (has_range && data.extents.empty()))
      return;
    Shape shape = NodeContext(node, graph).integers(1);
    if (shape.empty() || shape.front() != sizes_.old_batch) return;
    shape.front() = sizes_.new_batch;
    const bool open = std::ranges::any_of(shape, [](std::int64_t size) { return size <= 0; });
    if (open ? data.shape->empty() || data.shape->front() != sizes_.new_batch
             : product(shape) != product(*data.shape))
      return;
    node.inputs[1] += " for another batch";
    RangedShape sizes(shape.begin(), shape.end());
    if (has_range) sizes.front() = Extent::of_size(sizes_.batch_range.value_or(0));
    graph.tensors[node.inputs[1]] = int64_formulas(sizes, graph.ranges);
  }

  void take_declared(const Graph& graph, const std::string& name, Tensor& tensor) const {
    const auto found = graph.declared.find(name);
    if (found == graph.declared.end() || sizes_.overridden) return;
    const DeclaredTensor& declared = found->second;
    if (!declared.dims) return;
    Shape shape;
    for (const DeclaredTensor::Dim& dim : *declared.dims) {
      const auto symbol = sizes_.symbols.find(dim.symbol);
      if (!dim.size && symbol == sizes_.symbols.end()) return;
      shape.push_back(dim.size ? *dim.size : symbol->second);
    }
    tensor.type = declared.type;
    tensor.shape = std::move(shape);
    tensor.is_declared = true;
  }

  InputSizes sizes_;
  std::vector<std::string>& notices_;
  std::set<std::string> unknown_;
  std::size_t mismatches_ = 0;
};

/// Exporters often give each input symbols of its own, so ranges that a node needs to be equal become one.
void infer_with_ranges(Graph& graph, InputSizes sizes, std::vector<std::string>& notices) {
  while (true) {
    Graph attempt = graph.deep_copy();
    std::vector<std::string> said;
    attempt.ranges = sizes.ranges;
    for (const auto& [input, axis, range] : sizes.ranged_axes)
      attempt.tensors[input].extents[axis] = Extent::of_size(range);
    try {
      infer_nodes(attempt, sizes, said);
    } catch (const SameSize& same) {
      sizes.merge_ranges(same.first, same.second);
      continue;
    }
    graph = std::move(attempt);
    for (Node& node : graph.nodes) {
      for (auto& attribute : node.attributes) {
        if (attribute.second.graph) attribute.second.graph->parent = &graph;
      }
    }
    std::ranges::move(said, std::back_inserter(notices));
    return;
  }
}

}  // namespace

std::vector<Node> infer_node(const Node& node, Graph& graph) {
  const ops::Operator& entry = ops::operator_for(node.op);
  if (node.outputs.empty()) return {node};
  if (entry.expand) {
    Expansion expansion(node, graph);
    entry.expand(expansion);
    if (expansion.has_given()) return expansion.take();
  }
  NodeContext context(node, graph);
  if (node.op == "If") infer_if(context);
  if (entry.infer) apply_rule(context);
  const bool fits = context.outputs().front().shape.has_value();
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) graph.tensors[node.outputs[i]] = std::move(context.outputs()[i]);
  }
  if (fits) fold_shape_arithmetic(node, graph);
  if (fits) infer_ranges(node, graph);
  return {node};
}

void infer_nodes(Graph& graph, const InputSizes& sizes, std::vector<std::string>& notices) {
  Inference(sizes, notices).run(graph);
}

void infer_shapes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  if (graph.opset > kNewestOpset) {
    notices.push_back(fmt::format(
        "the model has opset {}, and is read by the rules of opset {}, the newest that kernfit knows",
        graph.opset, kNewestOpset));
  }
  const InputSizes sizes = bind_inputs(graph, options, notices);
  if (std::string fault = sizes.overridden ? fault_at_other_sizes(graph, sizes) : ""; !fault.empty())
    graph.blockers.push_back(std::move(fault));
  sizes.ranges.empty() ? infer_nodes(graph, sizes, notices) : infer_with_ranges(graph, sizes, notices);
}

}  // namespace kernfit
