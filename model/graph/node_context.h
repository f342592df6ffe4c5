#pragma once

#include <functional>
#include <stdexcept>

#include "model/graph/graph.h"

namespace kernfit {

/// A rule needs a shape or a value that is not known before the model runs.
struct NotKnown {};

/// A node's operands do not fit together.
class Mismatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a rule of inference sees of one node, and where it leaves what it finds.
class NodeContext {
 public:
  /// The element of an output at a place. It is called only if the output is small enough to fold.
  using Element = std::function<double(const Shape& place)>;

  NodeContext(const Node& node, const Graph& graph, std::int64_t most_folded = kMostFoldedValues)
      : node_(node), graph_(graph), most_folded_(most_folded), outputs_(node.outputs.size()) {}

  [[nodiscard]] const Node& node() const { return node_; }

  // These throw NotKnown, or Mismatch for an operand that is left out.
  [[nodiscard]] const Tensor& input(std::size_t index) const;
  [[nodiscard]] const Shape& shape(std::size_t index) const;
  [[nodiscard]] const std::vector<double>& values(std::size_t index) const;
  [[nodiscard]] Shape integers(std::size_t index) const;
  /// An input's element at a place in a shape that the input broadcasts to.
  [[nodiscard]] double at(std::size_t index, const Shape& place) const;

  /// For operands that later opsets turned from attributes into inputs. Nothing if it is given in neither
  /// way.
  [[nodiscard]] std::optional<Shape> operand(std::string_view attribute, std::size_t index) const;
  [[nodiscard]] Shape required_operand(std::string_view attribute, std::size_t index) const;

  /// Gives the next output its shape and, if `element` can tell them, its values. The type is the first
  /// input's unless one is given.
  void yield(Shape shape, const Element& element = {}, std::optional<int> type = {});
  /// The next output is these elements of the first input.
  void yield_selection(Shape shape, Selection selection);
  /// The next output holds these values, in this shape.
  void yield_values(Shape shape, std::optional<std::vector<double>> values, int type);

  [[nodiscard]] std::vector<Tensor>& outputs() { return outputs_; }

 private:
  const Node& node_;
  const Graph& graph_;
  std::int64_t most_folded_;
  std::vector<Tensor> outputs_;
  std::size_t yielded_ = 0;
};

using Rule = std::function<void(NodeContext&)>;
using Rules = std::unordered_map<std::string, Rule>;

void add_arithmetic_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_movement_rules(Rules& rules);

/// The one scale of a Resize that keeps the aspect ratio; nothing for any other.
std::optional<double> common_scale(const NodeContext& resize);

/// Null for an operator that is unknown.
const Rule* rule_for(const std::string& op);

void expect(bool holds, std::string_view what_is_wrong);

/// An axis, counted from the end if negative.
std::size_t axis_in(std::int64_t axis, std::size_t rank);

Shape broadcast(const Shape& left, const Shape& right);

/// Calls `visit` for each place in a shape, in row-major order.
void for_each_place(const Shape& shape, const std::function<void(const Shape&)>& visit);

}  // namespace kernfit
