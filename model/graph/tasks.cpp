#include "model/graph/tasks.h"

#include <fmt/format.h>

#include <utility>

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
  Task& task = tasks_[position->second];
  task.count = count + (std::exchange(task.is_alternative, false) ? 0 : task.count);
}

void TaskList::add_model(Graph graph, const ModelOptions& options, Weights weights) {
  lowering::prepare(graph, options, notices_);
  ModelOptions unfused = options;
  unfused.forms = {.merges_siblings = false};
  const lowering::Outline outline = weights == Weights::Absent
                                        ? lowering::Outline{.blockers = {std::string(kNoWeights)}}
                                        : lowering::outline_of(graph, unfused);
  std::ranges::copy(outline.blockers, std::back_inserter(blockers_));
  std::map<std::string, std::vector<std::string>> left_out;
  add_layers(graph, unfused, outline.operations, left_out);
  add_ranged(outline.network);
  for (const lowering::Network::Job& job : outline.network.jobs) {
    if (graph.ranges.empty() || !job.operation || job.ranged || job.operation->op() != "matmul") continue;
    notices_.push_back(fmt::format("{} takes no range of sizes, so it always runs at its largest", job.name));
    break;
  }
  if (outline.blockers.empty()) add_alternatives(graph, options, outline.network);
  for (const auto& [reason, nodes] : left_out) {
    notices_.push_back(fmt::format("{}{} cannot be tuned: {}", nodes.front(),
                                   nodes.size() > 1 ? fmt::format(", like {} more,", nodes.size() - 1) : "",
                                   reason));
  }
}

void TaskList::add_ranged(const lowering::Network& network) {
  std::map<std::string, RangedTask> found;
  for (const lowering::Network::Job& job : network.jobs) {
    if (job.ranged) ++found.try_emplace(job.key(), RangedTask{*job.ranged, 0}).first->second.count;
  }
  ranged_.merge(found);
}

/// Merging siblings changes the pitches of their readers, so chains are listed with and without it.
void TaskList::add_alternatives(const Graph& graph, const ModelOptions& options,
                                const lowering::Network& unfused) {
  const auto add_jobs = [&](Forms forms) {
    ModelOptions fused = options;
    fused.forms = std::move(forms);
    const lowering::Network network = lowering::outline_of(graph, fused).network;
    const std::vector<lowering::Network::Job>& jobs = network.jobs;
    add_ranged(network);
    const std::size_t first_new = tasks_.size();
    for (const lowering::Network::Job& job : jobs) {
      if (!job.operation) continue;
      const auto [position, is_new] = positions_.try_emplace(job.operation->workload(), tasks_.size());
      if (is_new) tasks_.push_back({job.operation, 0, true});
      if (position->second >= first_new) ++tasks_[position->second].count;
    }
    return std::ranges::any_of(jobs, [](const lowering::Network::Job& job) { return !job.parts.empty(); });
  };
  const bool has_siblings = add_jobs({});
  if (unfused.has_chains) add_jobs({.merges_siblings = false, .fuses_all_chains = true});
  if (has_siblings) add_jobs({.fuses_all_chains = true});
  if (!unfused.has_pooled_stem) return;
  add_jobs({.merges_siblings = false, .fuses_all_chains = true, .pools_stems = false});
  if (has_siblings) add_jobs({.fuses_all_chains = true, .pools_stems = false});
}

void TaskList::add_layers(const Graph& graph, const ModelOptions& options, const Operations& lowered,
                          std::map<std::string, std::vector<std::string>>& left_out) {
  const Layers layers(graph, options);
  for (const Layer& layer : layers.all()) {
    add(lowered.contains(layer.first) ? lowered.at(layer.first) : layer.operation);
    if (!layer.notice.empty()) notices_.push_back(layer.notice);
  }
  for (const auto& [node, reason] : layers.left_out()) left_out[reason].push_back(node->describe());
  for (const Node& node : graph.nodes) {
    if (graph.is_folded(node) || layers.covers(node)) continue;
    ++other_ops_[node.op];
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph && !is_dead_branch(node, name, graph))
        add_layers(*attribute.graph, options, lowered, left_out);
    }
  }
}

}  // namespace kernfit
