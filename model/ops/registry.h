#pragma once

#include <map>

#include "kernels/ir/expr_math.h"
#include "model/graph/expansion.h"
#include "model/lowering/lowering.h"

namespace kernfit::ops {

/// One element of each input of an element-wise node, after broadcasting.
struct Operands {
  const Node& node;
  std::vector<Expr> elements;

  const Expr& operator[](std::size_t input) const { return elements.at(input); }
};
using Formula = std::function<Expr(const Operands&)>;

/// All that kernfit knows of an ONNX operator.
struct Operator {
  /// Gives the outputs their shapes and types.
  std::function<void(NodeContext&)> infer;
  /// Gives them their values, from which kernels are generated and constants are folded.
  std::function<void(lowering::Lowering&)> lower;
  /// A bit for each input that is no data, and must be known when the model is built.
  unsigned parameters = 0;
  /// Whether it can be a tuned layer.
  bool tuned = false;
  /// Of an element-wise operator.
  Formula formula;
  /// Whether shapes are computed with it, so that inference folds its small constants at once. Fusion then
  /// sees them too, so marking another operator can change a model's workloads.
  bool computes_shapes = false;

  /// Those of the `parameters` that `lower` also takes where they are sizes that depend on the data.
  unsigned open_parameters = 0;
  /// Writes the node as simpler ones. One that it gives no outputs stays as it is.
  std::function<void(Expansion&)> expand;
  /// The first output's sizes where an input has ranges, for an operator that is right for all of them if it
  /// is lowered at the largest. Throws Mismatch for ranges where it is not. Without it, `lower` finds them.
  std::function<RangedShape(const NodeContext&)> ranges;

  [[nodiscard]] bool is_parameter(std::size_t input) const {
    return input < 32 && (parameters >> input & 1U) != 0;
  }
  [[nodiscard]] bool is_supported() const { return lower || tuned || expand; }
};
constexpr unsigned kAllButFirst = ~1U;

struct Registry {
  using Entries = std::map<std::string, Operator, std::less<>>;
  Entries entries;

  void add(Entries more) { entries.merge(more); }
  void add_shape_arithmetic(Entries more);
};

const Registry::Entries& all_operators();
/// One with no members set for an operator that is unknown.
const Operator& operator_for(std::string_view op);

/// The rule of an operator whose output has its first input's shape and type.
inline void same_shape(NodeContext& context) { context.yield(context.shape(0)); }

/// Of an operator whose `parameters` may all be sizes that depend on the data.
inline Operator with_open_parameters(Operator entry) {
  entry.open_parameters = entry.parameters;
  return entry;
}

/// The rule for ranges of an operator that treats each image by itself. Only the first axis can be one.
RangedShape range_of_images(const NodeContext& context);

inline Operator for_each_image(Operator entry) {
  entry.ranges = range_of_images;
  return entry;
}

// One for each family of operators.
void add_attention(Registry& registry);
void add_constants(Registry& registry);
void add_einsum(Registry& registry);
void add_elementwise(Registry& registry);
void add_indexing(Registry& registry);
void add_joining(Registry& registry);
void add_layers(Registry& registry);
void add_microsoft(Registry& registry);
void add_norms(Registry& registry);
void add_pooling(Registry& registry);
void add_quantization(Registry& registry);
void add_quantized_layers(Registry& registry);
void add_recurrent(Registry& registry);
void add_reductions(Registry& registry);
void add_resize(Registry& registry);
void add_sampling(Registry& registry);
void add_scans(Registry& registry);
void add_scatter(Registry& registry);
void add_top_k(Registry& registry);
void add_views(Registry& registry);

/// Conversion to FP8 saturates. Where a node turns that off, what is too large becomes NaN first.
Expr saturated_if_asked(const Node& node, const Expr& value, DType to);

/// Lowers a node whose rule found that it only reshapes or selects from its first input.
void lower_view(lowering::Lowering& lowering);
/// The same for one output, where a size or a parameter may depend on the data.
lowering::Value open_view(const lowering::Lowering& lowering, std::size_t output);

/// A convolution over three axes as one over two, with the taps along the first among its channels.
void expand_convolution(Expansion& expansion);

/// Why a node of an opset before 9 does not mean what it would today; empty if it does.
std::string_view outdated_rule(const Node& node, const Graph& graph);

}  // namespace kernfit::ops
