#include "model/graph/tasks.h"

#include <fmt/format.h>

#include "model/graph/layer.h"
#include "model/graph/passes.h"
#include "model/lowering/lower_model.h"

namespace kernfit {
namespace {

/// Whether this is the branch of an If that a constant condition never takes.
bool is_dead_branch(const Node& node, const std::string& attribute, const Graph& graph) {
  if (node.op != "If" || !node.has_input(0)) return false;
  const std::optional<double> condition = graph.scalar(node.inputs[0]);
  return condition && (*condition != 0) != (attribute == "then_branch");
}

}  // namespace

void TaskList::add(TunablePtr operation, std::int64_t count) {
  const auto [position, is_new] = positions_.try_emplace(operation->workload(), tasks_.size());
  if (is_new) tasks_.push_back({std::move(operation), 0});
  tasks_[position->second].count += count;
}

void TaskList::add_model(Graph graph, const ModelOptions& options, Weights weights) {
  require_matching_nodes(graph, options);
  infer_shapes(graph, options, notices_);
  replace_patterns(graph, options);
  if (weights == Weights::Absent) {
    blockers_.emplace_back(kNoWeights);
  } else {
    std::ranges::move(lowering::blockers_of(graph, options), std::back_inserter(blockers_));
  }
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
  const Layers layers(graph, options);
  for (const Layer& layer : layers.all()) {
    add(layer.operation);
    if (!layer.notice.empty()) notices_.push_back(layer.notice);
  }
  for (const auto& [node, reason] : layers.left_out()) left_out[reason].push_back(node->describe());
  for (const Node& node : graph.nodes) {
    if (graph.is_folded(node) || layers.covers(node)) continue;
    ++other_ops_[node.op];
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph && !is_dead_branch(node, name, graph))
        add_layers(*attribute.graph, options, left_out);
    }
  }
}

}  // namespace kernfit
