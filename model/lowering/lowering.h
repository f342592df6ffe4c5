#pragma once

#include "model/graph/layer.h"
#include "model/graph/node_context.h"
#include "model/lowering/constants.h"
#include "model/lowering/network.h"

namespace kernfit::lowering {

/// The values of a model as its nodes are turned into a network. Members throw Mismatch for what cannot be
/// built.
struct Scope {
  Network network;
  Constants constants;
  std::unordered_map<std::string, Value> values;
  /// Layers' outputs as they are stored, which no strides may be able to give the model's shape.
  std::unordered_map<std::string, std::pair<Operand, Value>> buffers;

  /// A constant is only made here, when a kernel turns out to need it.
  Value value_of(const std::string& name, const Graph& graph);
  void lower_node(const Node& node, const Graph& graph);
  void lower_layer(const Layer& layer, const Graph& graph);
};

/// What the lowering of an operator sees of one node.
class Lowering : public NodeContext {
 public:
  Lowering(const Node& node, const Graph& graph, Scope& scope)
      : NodeContext(node, graph), graph_(graph), scope_(scope) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] Network& network() const { return scope_.network; }

  /// Throws Mismatch for one whose size depends on the data.
  [[nodiscard]] Value value(std::size_t input) const;
  /// For operators that carry a count from an input to their output.
  [[nodiscard]] Value open_value(std::size_t input) const;

  [[nodiscard]] bool has_output(std::size_t output) const {
    return output < node().outputs.size() && !node().outputs[output].empty();
  }
  [[nodiscard]] const Shape& output_shape(std::size_t output = 0) const;
  [[nodiscard]] DType output_dtype(std::size_t output = 0) const;

  /// It is reshaped to the output's shape if it has another.
  void give(const Value& result, std::size_t output = 0) const;
  /// A formula of the output's shape and type, which costs a little more than all inputs together.
  void give(ElementCode element, std::optional<Value::Count> count = {}) const;

 private:
  const Graph& graph_;
  Scope& scope_;
};

using Lowerer = std::function<void(Lowering&)>;
using Lowerers = std::map<std::string, Lowerer>;

void add_elementwise(Lowerers& lowerers);
void add_movements(Lowerers& lowerers);
void add_reductions(Lowerers& lowerers);
void lower_pool(Lowering& lowering);
void lower_resize(Lowering& lowering);
void lower_top_k(Lowering& lowering);

/// By operator. Tuned layers are not among them, though a pooling or a layer norm that cannot be tuned is.
const Lowerers& all_lowerers();

}  // namespace kernfit::lowering
