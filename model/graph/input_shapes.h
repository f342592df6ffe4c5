#pragma once

#include <set>

#include "kernfit/dtype.h"
#include "model/graph/graph.h"

namespace kernfit {

/// Which forms a model's layers take. Every form gives the same results, but each has its own workloads, so
/// `build` chooses among those that the log holds.
struct Forms {
  /// Layers read and write channel slices, and their epilogues reach past transposes and take gates.
  bool avoids_copies = true;
  /// Layers of one input, such as Q, K and V, become one.
  bool merges_siblings = true;
  /// Attention finds the tokens of its windows itself. This one changes the graph as it is prepared.
  bool folds_windows = true;
  /// The chains to compute in one kernel: all, or those of these workloads, which have no pitches.
  bool fuses_all_chains = false;
  std::set<std::string> chains;
  /// A stem is offered to the chain with its pool, and not to the one that only reads the model's input.
  bool pools_stems = true;

  /// A kernel for each layer, on dense tensors, as in the logs of the first release.
  static Forms plain() { return {false, false, false}; }

  bool operator==(const Forms&) const = default;
};

class Calibration;
struct QdqPlan;

/// What the user says about a model.
struct ModelOptions {
  /// The model's own type where unset. With I8 or F8, the layers that are not quantised are in f16.
  std::optional<DType> dtype;
  /// Of a range, the largest.
  std::optional<std::int64_t> batch;
  std::map<std::string, Shape> shapes;
  /// The most boxes that reach a NonMaxSuppression whose count depends on the data.
  std::optional<std::int64_t> nms_boxes;
  /// The `data` key of every NMS task; empty for the default.
  std::string nms_data;
  /// Types for the layers whose first node's name matches a pattern. The last match counts.
  std::vector<std::pair<std::string, DType>> layer_dtypes;
  /// The layers, by Node::describe, that samples have shown to overflow f16.
  std::set<std::string> overflowing;
  /// Fuses only the attention that logs from before masks hold fused. They hold the rest as matmuls and
  /// softmaxes.
  bool plain_attention_only = false;
  Forms forms;
  /// For the f16 convolutions and matmuls.
  bool accumulate_f16 = false;
  /// What calibration has found, for read_onnx.
  std::shared_ptr<const QdqPlan> qdq;
  /// What found it, and can give a plan with fewer layers.
  std::shared_ptr<const Calibration> calibration;
  /// The smallest, where `batch` or one of `shapes` is a range.
  std::optional<std::int64_t> least_batch;
  std::map<std::string, Shape> least_shapes;
  /// Further shapes of the same bundle, each as changes to `shapes` and to `least_shapes`.
  std::vector<std::pair<std::map<std::string, Shape>, std::map<std::string, Shape>>> also_shapes;

  /// Itself, and then the options for each of those.
  [[nodiscard]] std::vector<ModelOptions> for_each_shape() const;
  /// The type that the user gave the layer of this node, if any.
  [[nodiscard]] std::optional<DType> dtype_for(const Node& node) const;
  /// Whether the layer takes 8-bit tensors where the model has them.
  [[nodiscard]] bool allows_8_bits(const Node& node) const {
    return size_of(dtype_for(node).value_or(DType::I8)) == 1;
  }
  [[nodiscard]] bool asks_for_8_bits() const;
};

struct InputSizes {
  /// The size that each named dimension has been given.
  std::map<std::string, std::int64_t> symbols;
  /// Whether a size that the model fixes was overridden, which outdates the other shapes that it declares.
  bool overridden = false;
  /// The model's own fixed batch and the one asked for; equal unless `--batch` changed it.
  std::int64_t old_batch = 1;
  std::int64_t new_batch = 1;

  struct RangedAxis {
    std::string input;
    std::size_t axis = 0;
    /// An index into `ranges`.
    std::size_t range = 0;
  };
  SizeRanges ranges;
  std::vector<RangedAxis> ranged_axes;
  /// The range that takes the place of the model's own fixed batch.
  std::optional<std::size_t> batch_range;

  /// Leaves the earlier of the two for the axes of both.
  void merge_ranges(std::size_t one, std::size_t other);
};

/// Exporters rule a score out with a number like this, which f16 would turn into minus infinity.
constexpr double kMaskingScore = -1e9;
constexpr bool is_masking(double score) { return score <= kMaskingScore; }

/// Whether a node's name matches a pattern of --layer-dtype: a shell's wildcards, anywhere in the name.
bool name_matches(const std::string& name, const std::string& pattern);

/// Throws InputError for such a pattern that matches no node.
void require_matching_nodes(const Graph& graph, const ModelOptions& options);

/// Gives every input of the graph a shape. Throws InputError, naming the input and the flag, where one stays
/// open.
InputSizes bind_inputs(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices);

}  // namespace kernfit
