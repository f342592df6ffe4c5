#pragma once

#include "kernels/ops/operation.h"
#include "model/graph/fusion.h"
#include "model/graph/input_shapes.h"
#include "model/quantization/quantization.h"

namespace kernfit {

/// A value of the graph as one of an operation's buffers, which is dense.
struct Operand {
  /// Empty for a buffer that is `factor` throughout.
  std::string value;
  /// What the value is reshaped to or, if it is smaller, broadcast to.
  Shape shape;
  /// The axes of `shape` in the buffer's order. Empty for row-major.
  Shape order;
  double factor = 1;
  /// How often the value repeats each entry of its second axis, of which the buffer has one.
  std::int64_t repeats = 1;
};

/// A value traced back through reshapes, transposes and slices, as a view of the buffer that they start from.
struct Traced {
  /// The buffer that the view is of: a layer's output, or else a row-major value.
  Operand root;
  Arrangement arrangement;
};

/// The nodes that one tuned operation stands for.
struct Layer {
  OperationPtr operation;
  const Node* first = nullptr;
  /// The layer runs at this node's position in the graph, where all its operands exist.
  const Node* last = nullptr;
  /// By buffer.
  std::map<std::string, Operand> inputs;
  /// The buffer "output". NMS has others.
  Operand output;
  /// See Fused.
  std::vector<const Node*> affine;
  /// A note for the user, or empty.
  std::string notice;
  /// All that it computes, in order.
  std::vector<const Node*> nodes;

  /// The layers that it is made of, which then have the operands and the affine nodes.
  /// Normalized is a chain of a layer norm and a matmul, or merged matmuls, whose weights take in the norm's.
  /// Summed is a pointwise layer and the one whose residual that is, as one product of both their inputs.
  enum class Kind { Single, Chain, Siblings, Normalized, Summed };
  Kind kind = Kind::Single;
  std::vector<Layer> parts;
  /// For a chain's part that writes a model's output: that output.
  std::string model_output;
  Scaling scaling;

  /// Itself, or the part after the layer norm.
  [[nodiscard]] const Layer& after_norm() const { return kind == Kind::Normalized ? parts.back() : *this; }
  /// The channels of its output.
  [[nodiscard]] std::int64_t columns() const { return operation->operands().back().shape.back(); }
  /// A mean of 8-bit elements, whose buffer is yet to be dequantised.
  [[nodiscard]] bool is_unscaled_mean() const { return scaling.input && operation->op() == "pool2d"; }
  /// Whether its input, its residual and its output may be channel slices.
  [[nodiscard]] bool takes_slices() const;
  [[nodiscard]] DType input_type() const { return storage_type(operation->roofline().dtype); }
  [[nodiscard]] DType output_type() const {
    return scaling.is_scaled() ? storage_type(operation->operands().back().dtype) : input_type();
  }
};

/// Thrown for a node of a tuned kind that cannot be tuned, with the reason.
struct NotTunable {
  std::string reason;
};

/// What turning a node into a layer looks at.
struct LayerContext {
  const Node& node;
  const Graph& graph;
  Fusion& fusion;
  const ModelOptions& options;
  /// The outputs of the layers so far, by value.
  const std::unordered_map<std::string, Traced>& outputs;

  /// An empty name where the operand is left out.
  [[nodiscard]] std::string input(std::size_t index) const {
    return node.has_input(index) ? node.inputs[index] : "";
  }
  // These throw NotTunable.
  [[nodiscard]] const Shape& shape(const std::string& value) const;
  [[nodiscard]] const Shape& shape(std::size_t index) const { return shape(input(index)); }
  /// Of reals.
  [[nodiscard]] DType dtype() const;

  [[nodiscard]] Traced trace(const std::string& value, int depth = 32) const;
  /// Nothing unless the value is an earlier layer's output with its rows out of order, as after a transpose
  /// of batch and sequence. A layer that treats all rows alike takes them as they lie, and leaves its own so.
  [[nodiscard]] std::optional<Traced> reordered_rows(const std::string& value, std::int64_t row) const;

  /// A layer for this node alone, with nothing fused.
  [[nodiscard]] Layer plain_layer(OperationPtr operation, std::map<std::string, Operand> inputs,
                                  Operand output) const;
};

/// The operand for a value that fills its buffer in this arrangement.
Operand arranged_as(std::string value, const Arrangement& arrangement);

/// Channels last, for a value of two or more axes.
Operand channels_last(std::string value, const Shape& shape);

// Each of these returns nullopt for a node that is not of its kind. They throw NotTunable, or InputError past
// a limit.
std::optional<Layer> convolution_layer(const LayerContext& context);
std::optional<Layer> matmul_layer(const LayerContext& context);
std::optional<Layer> attention_layer(const LayerContext& context);
std::optional<Layer> pool_layer(const LayerContext& context);
std::optional<Layer> row_layer(const LayerContext& context);
std::optional<Layer> nms_layer(const LayerContext& context);

/// Tries each of those.
std::optional<Layer> any_layer(const LayerContext& context);

/// `layer`, which has been absorbed, with the later layers of the same input and the same kind, which are
/// absorbed too. Their channels lie side by side in its output. It stays as it is if there are none.
Layer with_siblings(Layer layer, const LayerContext& context);
/// Where the output of each of its parts lies in its own.
std::vector<Traced> sibling_outputs(const Layer& siblings);

/// Where a value lies in the buffer of a Concat of channels, which is channels-last.
struct Home {
  /// The outermost one's output.
  std::string buffer;
  DType dtype = DType::F32;
  std::int64_t first_channel = 0;
};

/// By value.
using Homes = std::unordered_map<std::string, Home>;

/// For the outputs of Concats, and of the layers that can write straight into them.
Homes find_homes(const std::vector<Layer>& layers, const LayerContext& context);

/// The operation of a Summed layer, where `shortcut` makes the residual of `last`. Null if there is none.
OperationPtr summed_operation(const Layer& shortcut, const Layer& last);
/// Whether the sums of two such layers have one scale in each channel, as those of reals always do.
bool have_like_sums(const Layer& shortcut, const Layer& last, const Graph& graph);
/// The Concat of two parts before a pointwise layer, with any upsampling of them, as a layer. Nothing where
/// both parts are written in place.
std::optional<Layer> concat_before(const Layer& layer, const Homes& homes, const LayerContext& context);

/// Which chains a graph has, whether or not they are wanted.
struct OfferedChains {
  bool any = false;
  /// One that Forms::pools_stems changes.
  bool pooled_stem = false;
};

/// Replaces the runs of layers that `context.options` wants in one kernel.
OfferedChains fuse_chains(std::vector<Layer>& layers, const Homes& homes, const LayerContext& context);

/// The tuned layers of a graph, without its subgraphs', in the order of their first nodes.
class Layers {
 public:
  /// Throws InputError, naming the node, for a convolution that makes no sense or is past a limit.
  Layers(const Graph& graph, const ModelOptions& options);

  [[nodiscard]] const std::vector<Layer>& all() const { return layers_; }
  [[nodiscard]] bool covers(const Node& node) const { return fusion_.is_absorbed(node); }
  /// Null for a value that has a buffer of its own.
  [[nodiscard]] const Home* home_of(const std::string& value) const;
  [[nodiscard]] OfferedChains chains() const { return chains_; }
  [[nodiscard]] const Connections& connections() const { return fusion_.connections(); }
  /// The nodes of tuned kinds that are no layers, each with the reason.
  [[nodiscard]] const std::vector<std::pair<const Node*, std::string>>& left_out() const { return left_out_; }

 private:
  void add(const LayerContext& context);

  Fusion fusion_;
  std::vector<Layer> layers_;
  std::unordered_map<std::string, Traced> outputs_;
  Homes homes_;
  bool merges_siblings_ = false;
  OfferedChains chains_;
  /// By workload. An operation with its families is large, so equal layers share one.
  std::unordered_map<std::string, OperationPtr> operations_;
  std::vector<std::pair<const Node*, std::string>> left_out_;
};

}  // namespace kernfit
