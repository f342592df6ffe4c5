#include "interop/onnxruntime/provider.h"

#include <algorithm>

#include "core/text.h"
#include "interop/onnxruntime/command.h"
#include "interop/onnxruntime/ep_context.h"
#include "interop/onnxruntime/partition.h"

namespace kernfit::ort {
namespace {

constexpr std::size_t kMostNamedNodes = 5;

void fuse(OrtEpGraphSupportInfo* support, const Nodes& nodes, bool drops_constants) {
  const OrtNodeFusionOptions options{kApiVersion, drops_constants};
  check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
}

std::vector<std::string> names_of(const Values& values) {
  return mapped(values, [](const OrtValueInfo* value) { return name_of(value); });
}

}  // namespace

Provider::Provider(Setting setting) : OrtEp{}, setting_(std::move(setting)) {
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
               OrtNodeComputeInfo** nodes, OrtNode** context_nodes) noexcept {
    return guarded([&] {
      for (std::size_t i = 0; i < count; ++i)
        nodes[i] = static_cast<Provider*>(self)->compile(graphs[i], fused[i], context_nodes[i]).release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
  // It waits even when it is asked not to: ONNX Runtime 1.24 gives the user no later way to do so.
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    const Setting& own = static_cast<Provider*>(self)->setting_;
    return own.options.emulate ? nullptr : guarded([&] { own.gpu->wait(nullptr); });
  };
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  // An If is built with its branches, or not at all.
  if (get<const OrtNode*>(api().Graph_GetParentNode, graph) != nullptr) return;
  const Nodes nodes = nodes_of(graph);
  for (const OrtNode* node : nodes) {
    if (!is_context_node(node)) continue;
    fuse(support, {node}, false);
    has_context_ = true;
  }
  // The other nodes of an EPContext model were left when it was written, and it must start without the
  // command.
  if (has_context_) return;
  try {
    claim_buildable(graph, support);
  } catch (const std::exception&) {
    const auto unclaimed = std::ranges::find_if_not(nodes, has_provider);
    if (unclaimed == nodes.end()) throw;
    failure_ = std::current_exception();
    fuse(support, {*unclaimed}, false);
  }
}

void Provider::claim_buildable(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  Partition found = partition(graph, setting_.options);
  if (!found.claims.empty() && !setting_.options.may_compile)
    throw InputError("session.disable_model_compile is set, and this is no EPContext model");
  report(found.left);
  parts_.clear();
  tasks_ = 0;
  for (auto& [nodes, part] : found.claims) {
    fuse(support, nodes, true);
    tasks_ += part.tasks;
    const std::string key = part.outputs.front();
    parts_[key] = std::move(part);
  }
}

void Provider::report(const std::vector<std::string>& left) {
  std::vector<std::string> lines;
  for (const std::string& line : left) {
    if (reported_.insert(line).second) lines.push_back(line);
  }
  if (lines.empty()) return;
  const std::size_t count = lines.size();
  if (count > kMostNamedNodes) {
    setting_.logger.info(joined(lines, "\n"));
    lines.resize(kMostNamedNodes);
    lines.push_back(fmt::format("and {} more", count - kMostNamedNodes));
  }
  setting_.logger.warn(fmt::format("kernfit leaves {} {} to other providers:\n  {}", count,
                                   count == 1 ? "node" : "nodes", joined(lines, "\n  ")));
}

Part Provider::take_part(const OrtNode* fused) {
  for (const std::string& output : names_of(outputs_of(fused))) {
    if (auto found = parts_.extract(output)) return std::move(found.mapped());
  }
  throw environment_error("ONNX Runtime asks for {}, which the provider has not claimed", describe(fused));
}

std::optional<double> Provider::tuning_seconds_for(const Part& part) const {
  if (!setting_.options.tuning_seconds || part.tasks == 0) return std::nullopt;
  return *setting_.options.tuning_seconds * static_cast<double>(part.tasks) / static_cast<double>(tasks_);
}

std::unique_ptr<FusedNode> Provider::compile(const OrtGraph* graph, const OrtNode* fused,
                                             OrtNode*& context_node) {
  if (failure_) std::rethrow_exception(failure_);
  const Options& options = setting_.options;
  const TemporaryFolder scratch;
  std::filesystem::path bundle = scratch.path() / "part.kfb";
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  if (const OrtNode* first = nodes_of(graph).front(); is_context_node(first)) {
    inputs = names_of(inputs_of(first));
    outputs = names_of(outputs_of(first));
    bundle = bundle_of(first, model_path_of(graph), options, scratch);
  } else {
    const Part part = take_part(fused);
    inputs = mapped(part.inputs, &Part::Input::name);
    outputs = part.outputs;
    const Part::Input* open = open_input(part);
    if (open != nullptr && options.writes_context)
      throw input_error("an EPContext model needs every size of '{}'; give the option batch or shape",
                        printable(open->name));
    if (open != nullptr)
      return std::make_unique<FusedNode>(setting_, Wiring(fused, inputs, outputs), part,
                                         tuning_seconds_for(part));
    build(part, options, tuning_seconds_for(part), bundle, setting_.logger);
  }
  auto node = std::make_unique<FusedNode>(setting_, Wiring(fused, inputs, outputs), bundle);
  if (options.writes_context)
    context_node = new_context_node(options.context_prefix + name_of(fused), inputs, outputs, bundle,
                                    model_path_of(graph), options);
  return node;
}

}  // namespace kernfit::ort
