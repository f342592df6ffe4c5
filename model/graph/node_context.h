#pragma once

#include <stdexcept>

#include "core/errors.h"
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
  NodeContext(const Node& node, const Graph& graph)
      : node_(node), graph_(graph), outputs_(node.outputs.size()) {}

  [[nodiscard]] const Node& node() const { return node_; }
  [[nodiscard]] const Graph& graph() const { return graph_; }

  // These throw NotKnown, or Mismatch for an operand that is left out.
  [[nodiscard]] const Tensor& input(std::size_t index) const;
  [[nodiscard]] const Shape& shape(std::size_t index) const;
  [[nodiscard]] const HostTensor& data(std::size_t index) const;
  [[nodiscard]] std::vector<double> values(std::size_t index) const { return data(index).numbers(); }
  [[nodiscard]] Shape integers(std::size_t index) const;
  /// For operands that later opsets turned from attributes into inputs. Nothing if it is given in neither
  /// way.
  [[nodiscard]] std::optional<Shape> operand(std::string_view attribute, std::size_t index) const;
  [[nodiscard]] Shape required_operand(std::string_view attribute, std::size_t index) const;

  /// Gives the next output its shape. The type is the first input's unless one is given.
  void yield(Shape shape, std::optional<int> type = {});
  /// The next output is these elements of the first input.
  void yield_selection(Shape shape, Selection selection);

  [[nodiscard]] std::vector<Tensor>& outputs() { return outputs_; }

 private:
  const Node& node_;
  const Graph& graph_;
  std::vector<Tensor> outputs_;
  std::size_t yielded_ = 0;
};

/// Throws Mismatch, with a message in fmt's syntax, unless the condition holds.
template <class... Values>
void expect(bool holds, fmt::format_string<Values...> what_is_wrong, Values&&... values) {
  if (!holds) throw Mismatch(fmt::format(what_is_wrong, std::forward<Values>(values)...));
}

/// An axis, counted from the end if negative.
std::size_t axis_in(std::int64_t axis, std::size_t rank);

/// All axes of that rank, in order.
Shape counting_to(std::size_t rank);
Shape broadcast(const Shape& left, const Shape& right);

}  // namespace kernfit
