#pragma once

#include <unordered_set>

#include "kernels/ops/epilogue.h"
#include "tuner/graph/graph.h"

namespace kernfit {

/// Finds the nodes after a layer that can become its epilogue. Each node is absorbed once, by the first layer
/// to ask.
class Fusion {
 public:
  explicit Fusion(const Graph& graph);

  /// For a layer whose output has its channels on axis 1, and whose inputs are data, weights and an optional
  /// bias.
  Epilogue absorb_after(const Node& layer);

  [[nodiscard]] bool is_absorbed(const Node& node) const { return absorbed_.contains(&node); }

 private:
  void note_reads(const Graph& graph, bool from_subgraph);
  [[nodiscard]] const std::vector<const Node*>& readers_of(const std::string& value) const;
  [[nodiscard]] bool is_per_channel_constant(const std::string& name, const Shape& output) const;
  [[nodiscard]] std::optional<Epilogue::Step> activation_of(const Node& node) const;
  bool absorb_single(const Node& node, const std::string& value, bool constant_weights,
                     Epilogue& epilogue) const;
  const Node* absorb_gate(const std::string& value, Epilogue& epilogue);

  const Graph& graph_;
  /// A null reader is the graph's output or a subgraph: something that needs the value as it is.
  std::unordered_map<std::string, std::vector<const Node*>> readers_;
  std::unordered_set<const Node*> absorbed_;
};

}  // namespace kernfit
