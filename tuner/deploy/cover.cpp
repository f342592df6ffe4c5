#include "tuner/deploy/cover.h"

#include <algorithm>
#include <cmath>

#include "model/lowering/lower_model.h"

namespace kernfit {
namespace {

using lowering::Network;

bool has_job(const Network& network, const std::function<bool(const Network::Job&)>& wanted) {
  return std::ranges::any_of(network.jobs, wanted);
}

/// The times of jobs, from one choice of the log's contexts.
class Times {
 public:
  Times(const std::set<std::string>& workloads, const KernelSources& sources)
      : sources_(sources), winners_(winners_for(workloads, sources).by_workload) {}

  /// Infinite for a layer that a build could take no record for.
  [[nodiscard]] double of(const Network::Job& job, const Network& network) const {
    if (!job.operation) return estimated_us(job, network, sources_.measurement.target);
    const auto winner = winners_.find(job.operation->workload());
    const bool is_usable =
        winner != winners_.end() && (winner->second.context.mode == Mode::Measured || sources_.allow_untuned);
    return is_usable ? winner->second.time_us().value_or(HUGE_VAL) : HUGE_VAL;
  }

  /// A generated kernel that makes a layer's input has that layer's name.
  [[nodiscard]] std::unordered_map<std::string, double> by_name(const Network& network) const {
    std::unordered_map<std::string, double> times;
    for (const Network::Job& job : network.jobs) times[job.name] += of(job, network);
    return times;
  }

 private:
  const KernelSources& sources_;
  std::map<std::string, Record> winners_;
};

/// Those that are faster than their layers one by one.
std::set<std::string> faster_chains(const Network& apart, const Network& fused, const Times& times) {
  auto apart_us = times.by_name(apart);
  auto fused_us = times.by_name(fused);
  std::map<std::string, std::pair<double, double>> totals;
  for (const Network::Job& job : fused.jobs) {
    if (job.chain.empty()) continue;
    totals[job.chain].first += fused_us[job.name];
    for (const std::string& part : std::set(job.parts.begin(), job.parts.end()))
      totals[job.chain].second += apart_us[part];
  }
  std::set<std::string> faster;
  for (const auto& [chain, both] : totals) {
    if (both.first < both.second) faster.insert(chain);
  }
  return faster;
}

/// With the best chains for the other forms of `options`. `network` receives its jobs.
Cover cover_with(const Graph& graph, ModelOptions options, const KernelSources& sources, Network& network) {
  network = lowering::outline_of(graph, options).network;
  ModelOptions all = options;
  all.forms.fuses_all_chains = true;
  const Network fused = network.has_chains ? lowering::outline_of(graph, all).network : Network();
  std::set<std::string> workloads = workloads_of(network);
  workloads.merge(workloads_of(fused));
  const Times times(workloads, sources);
  options.forms.chains = faster_chains(network, fused, times);
  if (!options.forms.chains.empty()) network = lowering::outline_of(graph, options).network;

  Cover cover{.options = std::move(options)};
  for (const Network::Job& job : network.jobs) {
    if (job.operation) cover.keys.insert(job.key());
    const double time = times.of(job, network);
    if (std::isinf(time)) {
      cover.missing += std::max<std::int64_t>(std::ssize(job.parts), 1);
    } else {
      (job.operation ? cover.layers_us : cover.generated_us) += time;
    }
  }
  return cover;
}

}  // namespace

Cover fastest_cover(const std::function<Graph(const ModelOptions&)>& prepared, const ModelOptions& options,
                    const KernelSources& sources) {
  Graph graph = prepared(options);
  Network network;
  Cover best = cover_with(graph, options, sources, network);
  ModelOptions other = options;
  const auto consider = [&](std::string notice) {
    Cover cover = cover_with(graph, other, sources, network);
    cover.notice = std::move(notice);
    if (cover.missing < best.missing || (cover.missing == 0 && cover.total_us() < best.total_us()))
      best = std::move(cover);
  };
  other.forms.merges_siblings = false;
  if (has_job(network, [](const Network::Job& job) { return !job.parts.empty() && job.chain.empty(); }))
    consider("");
  if (network.has_pooled_stem) {
    other.forms = {.merges_siblings = best.options.forms.merges_siblings, .pools_stems = false};
    consider("");
  }
  if (best.missing == 0) return best;

  const bool has_attention = has_job(
      network, [](const Network::Job& job) { return job.operation && job.operation->op() == "attention"; });
  other.forms = Forms::plain();
  if (has_attention) graph = prepared(other);
  consider("the log has this model's layers with copies between them; tune again to have those fused away");
  if (best.missing > 0 && has_attention) {
    other.plain_attention_only = true;
    graph = prepared(other);
    consider("the log has this model's attention as matmuls and a softmax; tune again to have it fused");
  }
  return best;
}

std::set<std::string> layers_no_faster(const Network& quantized, const Network& in_f16,
                                       KernelSources sources) {
  sources.allow_untuned = false;
  sources.notify = [](const std::string& /*line*/) {};
  std::set<std::string> workloads = workloads_of(quantized);
  workloads.merge(workloads_of(in_f16));
  const Times times(workloads, sources);
  const auto quantized_us = times.by_name(quantized);
  const auto f16_us = times.by_name(in_f16);
  std::set<std::string> names;
  for (const Network::Job& job : quantized.jobs) {
    if (!job.operation || job.operation->flops() == 0 || size_of(job.operation->roofline().dtype) > 1 ||
        !f16_us.contains(job.name))
      continue;
    const double time = quantized_us.at(job.name);
    if (!std::isinf(time) && time >= f16_us.at(job.name)) names.insert(job.name);
  }
  return names;
}

}  // namespace kernfit
