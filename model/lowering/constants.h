#pragma once

#include "model/graph/graph.h"

namespace kernfit::lowering {

/// The data of a graph's constants, of any size.
class Constants {
 public:
  /// Takes note of a node whose outputs are constant, in case they are asked for.
  void add(const Node& node, const Graph& graph);

  /// Null for a value that no such node makes.
  [[nodiscard]] const Node* producer(const std::string& name) const;

  /// Nothing if it takes an operator that is not folded. Throws InputError where weights cannot be read.
  [[nodiscard]] std::optional<HostTensor> evaluate(const std::string& name, const Graph& graph) const;

 private:
  [[nodiscard]] std::optional<HostTensor> fold(const Node& node, const Graph& graph,
                                               const std::string& name) const;

  std::unordered_map<std::string, std::pair<const Node*, const Graph*>> producers_;
};

}  // namespace kernfit::lowering
