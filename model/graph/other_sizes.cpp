// An exporter that is given fixed sizes folds them into constants. Inferring the model at its own sizes and
// at the user's, and comparing the two, shows the nodes where such a constant no longer suits its data.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/graph/expansion.h"
#include "model/graph/passes.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

/// Inferred with the user's sizes on `axis` of each input only, so that no two changes can cancel.
Graph inferred_with(const Graph& graph, InputSizes sizes, std::optional<std::size_t> axis) {
  Graph copy = graph.deep_copy();
  for (const DeclaredTensor& input : copy.inputs) {
    std::optional<Shape>& shape = copy.tensors[input.name].shape;
    if (!shape || !input.dims) continue;
    const auto& dims = *input.dims;
    for (std::size_t i = 0; i < shape->size(); ++i) {
      if (i != axis) (*shape)[i] = dims[i].size.value_or((*shape)[i]);
    }
  }
  if (axis != 0) sizes.new_batch = sizes.old_batch;
  std::vector<std::string> ignored;
  infer_nodes(copy, sizes, ignored);
  return copy;
}

class Comparison {
 public:
  Comparison(const Graph& before, const Graph& after, bool is_batch)
      : before_(before), after_(after), is_batch_(is_batch) {}

  /// Why the node no longer does what it did; empty if it seems to.
  [[nodiscard]] std::string fault_of(const Node& node) const {
    if (node.outputs.empty() || !node.has_input(0)) return "";
    const Tensor& output = after_.tensor(node.outputs[0]);
    if (!output.fault.empty() && output.fault != before_.tensor(node.outputs[0]).fault) return output.fault;
    const bool is_compared = !is_made_up(node.outputs[0]) && std::ranges::none_of(node.inputs, is_made_up) &&
                             output.shape && node.op != "Shape" && node.op != "Size";
    if (!is_compared) return "";
    const auto changes = [&](const Name& value) { return !changed_axes(value).empty(); };
    if (is_batch_ && !output.constant && std::ranges::any_of(node.inputs, changes) &&
        std::ranges::none_of(node.outputs, changes))
      return "its output does not follow the batch";
    for (const std::size_t axis : changed_axes(node.inputs[0])) {
      if (follows_sizes(node) || output.constant) continue;
      if (node.op == "Reshape" ? !keeps_place(node, axis) : is_fixed_along(node, axis))
        return fmt::format("a constant of it is for a size of {} on axis {}",
                           shape(before_, node.inputs[0])[axis], axis);
    }
    return "";
  }

 private:
  static Shape shape(const Graph& graph, const Name& value) {
    return graph.tensor(value).shape.value_or(Shape{});
  }

  [[nodiscard]] std::vector<std::size_t> changed_axes(const Name& value) const {
    const Shape old = shape(before_, value);
    const Shape now = shape(after_, value);
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < old.size() && old.size() == now.size(); ++axis) {
      if (old[axis] != now[axis]) axes.push_back(axis);
    }
    return axes;
  }

  /// Whether a parameter or an index of the node is computed from the sizes.
  [[nodiscard]] bool follows_sizes(const Node& node) const {
    const auto bytes = [](const Tensor& tensor) { return tensor.values ? tensor.values->bytes : ""; };
    return std::any_of(node.inputs.begin() + 1, node.inputs.end(), [&](const Name& name) {
      const Tensor& old = before_.tensor(name);
      return !name.empty() && old.shape &&
             (!old.constant || !changed_axes(name).empty() || bytes(old) != bytes(after_.tensor(name)));
    });
  }

  /// Whether a size that a Reshape leaves open takes up the change where the changed axis lies in memory.
  [[nodiscard]] bool keeps_place(const Node& node, std::size_t axis) const {
    const auto meet = [&](const Graph& graph, std::size_t moved) {
      const auto span = [&](const Name& value, std::size_t at) {
        const Shape sizes = shape(graph, value);
        return std::pair(product(std::span(sizes).first(at)), product(std::span(sizes).first(at + 1)));
      };
      const auto [from, from_end] = span(node.inputs[0], axis);
      const auto [to, to_end] = span(node.outputs[0], moved);
      return std::max(from, to) < std::min(from_end, to_end) + (from == from_end || to == to_end ? 1 : 0);
    };
    return std::ranges::any_of(changed_axes(node.outputs[0]), [&](std::size_t moved) {
      return meet(before_, moved) && meet(after_, moved);
    });
  }

  [[nodiscard]] bool is_fixed_along(const Node& node, std::size_t axis) const {
    const Shape input = shape(before_, node.inputs[0]);
    const Shape output = shape(after_, node.outputs[0]);
    const auto is_along = [&] { return axis_in(node.integer("axis", 0), input.size()) == axis; };
    // One index, such as that of a class token, suits any size.
    if (node.op == "Gather") return is_along() && product(shape(before_, node.inputs.at(1))) > 1;
    if (node.op.starts_with("Gather") || node.op.starts_with("Scatter")) return true;
    if (node.op == "AveragePool" || node.op == "MaxPool") {
      // An adaptive pool becomes one whose window is the whole image.
      return axis >= 2 && node.integers("kernel_shape") == Shape(input.begin() + 2, input.end()) &&
             product(node.integers("pads", {0})) == 0;
    }
    const bool keeps_size =
        output.size() == input.size() && output[axis] == shape(before_, node.outputs[0]).at(axis);
    return keeps_size && (node.op == "Resize" || (node.op == "Slice" && output[axis] > 1));
  }

  const Graph& before_;
  const Graph& after_;
  bool is_batch_;
};

std::set<std::size_t> overridden_axes(const Graph& graph) {
  std::set<std::size_t> axes;
  for (const DeclaredTensor& input : graph.inputs) {
    const Shape shape = graph.tensor(input.name).shape.value_or(Shape{});
    if (!input.dims) continue;
    const auto& dims = *input.dims;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (dims[axis].size.value_or(shape[axis]) != shape[axis]) axes.insert(axis);
    }
  }
  return axes;
}

}  // namespace

std::string fault_at_other_sizes(const Graph& graph, const InputSizes& sizes) {
  const Graph before = inferred_with(graph, sizes, std::nullopt);
  for (const std::size_t axis : overridden_axes(graph)) {
    const Graph after = inferred_with(graph, sizes, axis);
    const Comparison comparison(before, after, axis == 0);
    for (const Node& node : after.nodes) {
      if (const std::string fault = comparison.fault_of(node); !fault.empty()) {
        return fmt::format(
            "it was exported for another {}, which {} depends on: {}; export it again for this one, or with "
            "that axis dynamic",
            axis == 0 ? "batch" : "input shape", node.describe(), fault);
      }
    }
  }
  return "";
}

}  // namespace kernfit
