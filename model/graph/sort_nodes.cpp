#include <queue>

#include "core/errors.h"
#include "model/graph/graph.h"

namespace kernfit {
namespace {

void add_reads(const Node& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (!attribute.graph) continue;
    names.insert(names.end(), attribute.graph->outputs.begin(), attribute.graph->outputs.end());
    for (const Node& inner : attribute.graph->nodes) add_reads(inner, names);
  }
}

}  // namespace

void Graph::sort_nodes() {
  std::unordered_map<std::string, std::size_t> producers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) producers.try_emplace(output, i);
  }
  producers.erase("");
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<std::size_t> missing(nodes.size());
  // The earliest ready node comes next, so that a sorted graph stays as it is.
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    std::vector<std::string> reads;
    add_reads(nodes[i], reads);
    for (std::size_t place = 0; place < reads.size(); ++place) {
      const auto producer = producers.find(reads[place]);
      // A branch may give its value the name of its If's output.
      if (producer == producers.end() || (producer->second == i && place >= nodes[i].inputs.size())) continue;
      readers[producer->second].push_back(i);
      ++missing[i];
    }
    if (missing[i] == 0) ready.push(i);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const std::size_t reader : readers[next]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (missing[i] > 0) throw input_error("its nodes form a cycle, which {} waits for", nodes[i].describe());
  }
  nodes = std::move(sorted);
}

}  // namespace kernfit
