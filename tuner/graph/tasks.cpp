#include "tuner/graph/tasks.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/graph/conv_tasks.h"
#include "tuner/graph/infer.h"

namespace kernfit {
namespace {

bool is_folded(const Node& node, const Graph& graph) {
  return std::ranges::all_of(
      node.outputs, [&](const std::string& name) { return name.empty() || graph.tensor(name).constant; });
}

/// Whether this is the branch of an If that a constant condition never takes.
bool is_dead_branch(const Node& node, const std::string& attribute, const Graph& graph) {
  if (node.op != "If" || !node.has_input(0)) return false;
  const auto& condition = graph.tensor(node.inputs[0]).values;
  return condition && !condition->empty() && (condition->front() != 0) != (attribute == "then_branch");
}

}  // namespace

void TaskList::add(OperationPtr operation, std::int64_t count) {
  const auto [position, is_new] = positions_.try_emplace(operation->workload(), tasks_.size());
  if (is_new) tasks_.push_back({std::move(operation), 0});
  tasks_[position->second].count += count;
}

void TaskList::add_model(Graph graph, const ModelOptions& options) {
  infer_shapes(graph, options, notices_);
  std::map<std::string, std::vector<std::string>> left_out;
  add_layers(graph, options, left_out);
  for (const auto& [reason, nodes] : left_out) {
    notices_.push_back(fmt::format("{}{} cannot be tuned: {}", nodes.front(),
                                   nodes.size() > 1 ? fmt::format(", like {} more,", nodes.size() - 1) : "",
                                   reason));
  }
}

void TaskList::add_layers(const Graph& graph, const ModelOptions& options,
                          std::map<std::string, std::vector<std::string>>& left_out) {
  Fusion fusion(graph);
  for (const Node& node : graph.nodes) {
    if (is_folded(node, graph) || fusion.is_absorbed(node)) continue;
    if (node.op == "Conv") {
      auto layer = conv_operation(node, graph, fusion, options);
      if (auto* operation = std::get_if<OperationPtr>(&layer)) {
        add(std::move(*operation));
        continue;
      }
      left_out[std::get<std::string>(layer)].push_back(node.describe());
    }
    ++other_ops_[node.op];
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph && !is_dead_branch(node, name, graph))
        add_layers(*attribute.graph, options, left_out);
    }
  }
}

}  // namespace kernfit
