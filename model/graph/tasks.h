#pragma once

#include <string_view>

#include "kernels/ops/ranged_workload.h"
#include "model/graph/graph.h"
#include "model/graph/input_shapes.h"

namespace kernfit {

namespace lowering {
struct Network;
}

struct Task {
  TunablePtr operation;
  /// How many equal layers it stands for.
  std::int64_t count = 1;
  /// Whether only fused forms of the model have it. It then stands in for other tasks where it is faster.
  bool is_alternative = false;
};

/// Layers with a range of sizes. The task for their largest is listed like any other.
struct RangedTask {
  RangedWorkload workload;
  std::int64_t count = 1;
};

/// A built-in model has none.
enum class Weights { Present, Absent };
constexpr std::string_view kNoWeights =
    "a built-in model has no weights, so it can only be tuned; export the model to ONNX";

/// What there is to tune, in the order of first appearance.
class TaskList {
 public:
  /// Merges equal workloads.
  void add(TunablePtr operation, std::int64_t count = 1);

  /// Infers shapes, folds constants and fuses epilogues. Throws InputError as infer_shapes does.
  void add_model(Graph graph, const ModelOptions& options, Weights weights = Weights::Present);

  [[nodiscard]] const std::vector<Task>& tasks() const { return tasks_; }
  /// By their text, of all forms of the models.
  [[nodiscard]] const std::map<std::string, RangedTask>& ranged() const { return ranged_; }
  /// The operators that run in the models and are not tuned, with their counts.
  [[nodiscard]] const std::map<std::string, std::int64_t>& other_ops() const { return other_ops_; }
  /// What the user should know: an assumed batch size, an unknown operator, a layer that was left out.
  [[nodiscard]] const std::vector<std::string>& notices() const { return notices_; }
  /// Why the models cannot be built. Their layers can be tuned all the same.
  [[nodiscard]] const std::vector<std::string>& blockers() const { return blockers_; }

 private:
  using Operations = std::unordered_map<const Node*, OperationPtr>;

  void add_ranged(const lowering::Network& network);
  void add_alternatives(const Graph& graph, const ModelOptions& options, const lowering::Network& unfused);
  void add_layers(const Graph& graph, const ModelOptions& options, const Operations& lowered,
                  std::map<std::string, std::vector<std::string>>& left_out);

  std::vector<Task> tasks_;
  std::unordered_map<std::string, std::size_t> positions_;
  std::map<std::string, RangedTask> ranged_;
  std::map<std::string, std::int64_t> other_ops_;
  std::vector<std::string> notices_;
  std::vector<std::string> blockers_;
};

constexpr std::string_view kBuiltinPrefix = "builtin:";

/// A model without weights that is part of the program, such as "resnet18". Throws InputError for another
/// name.
Graph builtin_model(std::string_view name);

}  // namespace kernfit
