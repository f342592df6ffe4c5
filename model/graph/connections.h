#pragma once

#include "model/graph/graph.h"

namespace kernfit {

/// Which node makes each value of a graph, and which nodes read it.
class Connections {
 public:
  explicit Connections(const Graph& graph);

  /// Null for an input, an initializer, or a value of a graph around this one.
  [[nodiscard]] const Node* producer(const std::string& value) const;
  /// Null unless it is a node of this operator.
  [[nodiscard]] const Node* producer(const std::string& value, std::string_view op) const;
  /// A null reader is the graph's output or a subgraph: something that needs the value as it is. Asking for a
  /// value's shape is not reading it, unless that depends on the data.
  [[nodiscard]] const std::vector<const Node*>& readers(const std::string& value) const;

 private:
  void note_reads(const Graph& graph, bool from_subgraph);

  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, std::vector<const Node*>> readers_;
};

}  // namespace kernfit
