#include "model/graph/connections.h"

namespace kernfit {

Connections::Connections(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) producers_[output] = &node;
  }
  note_reads(graph, false);
  producers_.erase("");
  readers_.erase("");
}

void Connections::note_reads(const Graph& graph, bool from_subgraph) {
  for (const std::string& output : graph.outputs) readers_[output].push_back(nullptr);
  for (const Node& node : graph.nodes) {
    if ((node.op == "Shape" || node.op == "Size") && graph.is_folded(node)) continue;
    for (const std::string& input : node.inputs) readers_[input].push_back(from_subgraph ? nullptr : &node);
    for (const auto& attribute : node.attributes) {
      if (attribute.second.graph) note_reads(*attribute.second.graph, true);
    }
  }
}

const Node* Connections::producer(const std::string& value) const {
  const auto found = producers_.find(value);
  return found != producers_.end() ? found->second : nullptr;
}

const Node* Connections::producer(const std::string& value, std::string_view op) const {
  const Node* node = producer(value);
  return node != nullptr && node->op == op && node->has_input(0) ? node : nullptr;
}

const std::vector<const Node*>& Connections::readers(const std::string& value) const {
  static const std::vector<const Node*> none;
  const auto found = readers_.find(value);
  return found != readers_.end() ? found->second : none;
}

}  // namespace kernfit
