#include <algorithm>
#include <set>

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/graph/passes.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostMismatchNotices = 5;

/// What both branches agree on, or what the branch gives that a constant condition takes.
void infer_if(NodeContext& context) {
  const auto result_of = [&](std::string_view branch, std::size_t output) {
    const Attribute* attribute = context.node().find(branch);
    expect(attribute != nullptr && attribute->graph, "a branch is missing");
    return attribute->graph->tensor(attribute->graph->outputs.at(output));
  };
  const std::optional<HostTensor> condition =
      context.input(0).bounded ? std::nullopt : context.input(0).values;
  for (std::size_t i = 0; i < context.outputs().size(); ++i) {
    const Tensor taken = result_of(!condition || condition->at(0) != 0 ? "then_branch" : "else_branch", i);
    if (condition) {
      context.outputs()[i] = {.type = taken.type,
                              .shape = taken.shape,
                              .constant = taken.constant,
                              .values = taken.values,
                              .bounded = taken.bounded,
                              .unrounded = taken.unrounded};
    } else if (taken.shape == result_of("else_branch", i).shape) {
      context.outputs()[i] = {.type = taken.type,
                              .shape = taken.shape,
                              .bounded = taken.bounded || result_of("else_branch", i).bounded};
    }
  }
}

class Inference {
 public:
  Inference(InputSizes sizes, std::vector<std::string>& notices)
      : sizes_(std::move(sizes)), notices_(notices) {}

  void run(Graph& graph) {
    for (Node& node : graph.nodes) {
      for (auto& attribute : node.attributes) {
        if (!attribute.second.graph) continue;
        attribute.second.graph->parent = &graph;
        attribute.second.graph->opset = graph.opset;
        run(*attribute.second.graph);
      }
      if (node.op == "Reshape") rebatch(node, graph);
      std::vector<Tensor> outputs = infer_node(node, graph);
      const bool fits = !outputs.empty() && outputs.front().shape;
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!outputs[i].shape) take_declared(graph, node.outputs[i], outputs[i]);
        if (!node.outputs[i].empty()) graph.tensors[node.outputs[i]] = std::move(outputs[i]);
      }
      if (fits) fold_shape_arithmetic(node, graph);
    }
  }

 private:
  std::vector<Tensor> infer_node(const Node& node, const Graph& graph) {
    NodeContext context(node, graph);
    const auto& rule = ops::operator_for(node.op).infer;
    const bool bounded =
        std::ranges::any_of(node.inputs, [&](const std::string& name) { return graph.tensor(name).bounded; });
    if (node.outputs.empty()) return {};
    try {
      if (node.op == "If") {
        infer_if(context);
      } else if (rule) {
        rule(context);
        const auto is_constant = [&](const std::string& name) {
          return name.empty() || graph.tensor(name).constant;
        };
        for (Tensor& output : context.outputs()) {
          output.bounded = output.bounded || bounded;
          output.constant =
              !output.bounded && (output.constant || std::ranges::all_of(node.inputs, is_constant));
        }
      } else if (unknown_.insert(node.op).second) {
        notices_.push_back(
            fmt::format("the operator {} is unknown; layers after it are found only where the model "
                        "declares their shapes",
                        printable(node.op)));
      }
      return std::move(context.outputs());
    } catch (const Mismatch& mismatch) {
      // Upper bounds need not agree where the real sizes do.
      if (!bounded) report(node, mismatch.what());
    } catch (const std::out_of_range&) {
      report(node, "an operand has too few axes or values");
    } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): a shape that depends on the data is no fault
    }
    return std::vector<Tensor>(node.outputs.size());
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
    if (sizes_.old_batch == sizes_.new_batch || sizes_.old_batch == 0 || node.inputs.size() != 2) return;
    const Tensor& data = graph.tensor(node.inputs[0]);
    const Tensor& target = graph.tensor(node.inputs[1]);
    if (data.constant || !data.shape || !target.values || target.bounded) return;
    Shape shape = NodeContext(node, graph).integers(1);
    if (shape.empty() || shape.front() != sizes_.old_batch) return;
    shape.front() = sizes_.new_batch;
    const bool open = std::ranges::any_of(shape, [](std::int64_t size) { return size <= 0; });
    if (open ? data.shape->empty() || data.shape->front() != sizes_.new_batch
             : product(shape) != product(*data.shape))
      return;
    node.inputs[1] += " for another batch";
    graph.tensors[node.inputs[1]] = int64_constant({std::ssize(shape)}, shape);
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
    tensor = {declared.type, std::move(shape)};
  }

  InputSizes sizes_;
  std::vector<std::string>& notices_;
  std::set<std::string> unknown_;
  std::size_t mismatches_ = 0;
};

}  // namespace

void infer_shapes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  Inference(bind_inputs(graph, options, notices), notices).run(graph);
}

}  // namespace kernfit
