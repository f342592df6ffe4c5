#pragma once

#include "model/graph/node_context.h"

namespace kernfit {

/// The name of a value in a graph.
using Name = std::string;

Attribute integers_attribute(const Shape& values);

/// A name that the graph has no other value of.
Name made_up_name(Graph& graph);

/// Writes one node as simpler ones, each of which is inferred as it is added. Members throw what inference
/// does.
class Expansion : public NodeContext {
 public:
  Expansion(const Node& node, Graph& graph) : NodeContext(node, graph), target_(graph) {}

  /// Empty for an input that is left out.
  [[nodiscard]] Name in(std::size_t input) const {
    return node().has_input(input) ? node().inputs[input] : "";
  }
  [[nodiscard]] bool wants(std::size_t output) const {
    return output < node().outputs.size() && !node().outputs[output].empty();
  }
  [[nodiscard]] Shape shape_of(const Name& value) const;

  /// Adds a node with one output.
  Name op(std::string op, std::vector<Name> inputs, Attributes attributes = {});
  /// Makes the value an output of the node.
  void give(const Name& value, std::size_t output = 0);

  /// An FP32 scalar. As a second operand, it leaves the type of the result to the first.
  Name number(double value);
  Name integer_tensor(const Shape& values);

  Name reshape(const Name& value, const Shape& shape);
  Name transpose(const Name& value, const Shape& order);
  /// Swaps the last two axes.
  Name transpose(const Name& value);
  Name slice(const Name& value, std::int64_t axis, std::int64_t start, std::int64_t end,
             std::int64_t step = 1);
  Name concat(std::vector<Name> values, std::int64_t axis);
  /// With zeros.
  Name pad(const Name& value, std::int64_t axis, std::int64_t before, std::int64_t after);
  Name cast(const Name& value, int type);
  /// 0, 1 and so on, as int64.
  Name range(std::int64_t count);
  /// A bias that is empty adds nothing.
  Name add(const Name& value, const Name& bias) { return bias.empty() ? value : op("Add", {value, bias}); }
  Name scaled(const Name& value, double factor) {
    return factor == 1 ? value : op("Mul", {value, number(factor)});
  }

  [[nodiscard]] bool has_given() const { return has_given_; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] std::vector<Node> take() { return std::move(nodes_); }

 private:
  Name new_name() { return made_up_name(target_); }
  void append(std::string op, std::vector<Name> inputs, Name output, Attributes attributes);

  Graph& target_;
  std::vector<Node> nodes_;
  bool has_given_ = false;
};

/// Whether made_up_name gave this name, which the model's file then does not have.
bool is_made_up(const Name& value);

}  // namespace kernfit
