#pragma once

#include "model/graph/layer.h"
#include "model/graph/node_context.h"
#include "model/lowering/network.h"

namespace kernfit::lowering {

/// The values of a model as its nodes are turned into a network. Members throw Mismatch for what cannot be
/// built.
struct Scope {
  Network network;
  /// Inference sees only small constants, whether or not the weights were read, and takes bounds for values.
  bool is_inference = false;
  /// Only to learn whether the model can be built, so that no weights need be read.
  bool is_dry = false;
  /// See Forms::avoids_copies.
  bool takes_slices = false;
  std::unordered_map<std::string, Value> values;
  /// Layers' outputs as they are stored, which no strides may be able to give the model's shape.
  std::unordered_map<std::string, std::pair<Operand, Value>> buffers;

  /// Why these constants cannot be computed. That matters only if they are needed.
  std::unordered_map<std::string, std::string> failures;
  /// Values that are missing because of a fault that has been reported.
  std::unordered_set<std::string> blocked;
  /// Constants of which each element is read just once, by another constant. Storing them would save nothing.
  std::unordered_set<std::string> read_once;

  /// For each value, the nodes that a kernel which reads it computes on the way.
  std::unordered_map<std::string, std::vector<std::string>> pending_nodes;
  /// Each layer's operation with its pitches, by the layer's first node.
  std::unordered_map<const Node*, OperationPtr> operations;
  /// Equal layers share one operation. By workload.
  std::unordered_map<std::string, OperationPtr> sliced;

  Value value_of(const std::string& name, const Graph& graph);
  void lower_node(const Node& node, const Graph& graph);
  /// `home` is the channel slice for its output, if that has no buffer of its own.
  void lower_layer(const Layer& layer, const Graph& graph, const std::optional<Value>& home);
  /// Tells the network which nodes go into a kernel that computes these values.
  void name_nodes(std::span<const std::string> read);
};

/// Thrown for a value that is `blocked`.
struct Blocked {};

/// What the lowering of an operator sees of one node.
class Lowering : public NodeContext {
 public:
  Lowering(const Node& node, const Graph& graph, Scope& scope) : NodeContext(node, graph), scope_(scope) {}

  [[nodiscard]] bool is_folded() const { return graph().is_folded(node()); }
  [[nodiscard]] Network& network() const { return scope_.network; }

  /// Throws Mismatch for one whose size depends on the data, or is a range that the operator has no rule for.
  [[nodiscard]] Value value(std::size_t input) const;
  /// See Operator::ranges. It is then lowered at the largest sizes, and `give` adds the extents.
  [[nodiscard]] bool has_rule_for_ranges() const;
  /// For operators that carry extents from an input to their output.
  [[nodiscard]] Value open_value(std::size_t input) const;
  /// Whether a size or a parameter of it may differ from run to run.
  [[nodiscard]] bool is_open() const;
  /// NodeContext::operand as it is at run time, for the parameters that may depend on the data. Empty if
  /// absent.
  [[nodiscard]] Index open_operand(std::string_view attribute, std::size_t input) const;
  /// For an output with these sizes at run time.
  [[nodiscard]] Extents extents_of(const Index& sizes, std::size_t output = 0) const {
    return network().extents_of(sizes, output_shape(output));
  }

  [[nodiscard]] bool has_output(std::size_t output) const {
    return output < node().outputs.size() && !node().outputs[output].empty();
  }
  [[nodiscard]] const Shape& output_shape(std::size_t output = 0) const;
  [[nodiscard]] DType output_dtype(std::size_t output = 0) const;

  /// It is reshaped to the output's shape if it has another.
  void give(const Value& result, std::size_t output = 0) const;
  /// A formula of the output's shape and type.
  void give(Element element, Extents extents = {}) const;
  /// Of such a formula: a little more than all inputs together.
  [[nodiscard]] std::int64_t cost() const;

 private:
  Scope& scope_;
};

/// Binds an NMS's boxes and scores, of which there may be fewer than it has room for.
Value nms_operand(Network& network, const Value& given, const Shape& shape, bool is_scores);

/// The most rows of an NMS's output that the model goes on to use.
std::int64_t nms_rows_used(const std::string& value, const Graph& graph);

/// ONNX's rows of image, class and box from an NMS's lists, one list after another. Rows past the count are
/// 0.
Value nms_rows(Network& network, const Value& selected, const Value& counts, const Shape& shape);

}  // namespace kernfit::lowering
