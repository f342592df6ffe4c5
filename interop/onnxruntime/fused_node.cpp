#include "interop/onnxruntime/fused_node.h"

#include <algorithm>

#include "core/text.h"
#include "interop/onnxruntime/command.h"

namespace kernfit::ort {
namespace {

/// Each has its own copy of the weights.
constexpr std::size_t kMostBundles = 8;

}  // namespace

FusedNode::FusedNode(const Setting& setting, Wiring wiring)
    : OrtNodeComputeInfo{}, setting_(setting), wiring_(std::move(wiring)) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<FusedNode*>(self)->run(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

FusedNode::FusedNode(const Setting& setting, Wiring wiring, const std::filesystem::path& bundle)
    : FusedNode(setting, std::move(wiring)) {
  bundles_.emplace_front().second = load(bundle);
}

FusedNode::FusedNode(const Setting& setting, Wiring wiring, Part part, std::optional<double> tuning_seconds)
    : FusedNode(setting, std::move(wiring)) {
  open_part_ = std::move(part);
  tuning_seconds_ = tuning_seconds;
}

std::unique_ptr<LoadedBundle> FusedNode::load(const std::filesystem::path& path) const {
  Bundle bundle = read_bundle(path);
  std::vector<std::string> untuned;
  for (const Bundle* shape : bundle.all_shapes()) {
    for (const Bundle::Layer& layer : shape->layers) {
      if (!layer.tuned) untuned.push_back(printable(layer.name));
    }
  }
  if (!untuned.empty())
    setting_.logger.warn(
        fmt::format("kernfit uses an untuned kernel, chosen by prediction, for {}{}", untuned.front(),
                    untuned.size() > 1 ? fmt::format(" and {} more", untuned.size() - 1) : ""));
  return std::make_unique<LoadedBundle>(std::move(bundle), wiring_, setting_.gpu, setting_.options.emulate);
}

void FusedNode::bring_to_front(OrtKernelContext* context, Part& part) {
  std::vector<std::int64_t> sizes;
  for (std::size_t i = 0; i < part.inputs.size(); ++i) {
    const auto shape =
        shape_of(get<const OrtValue*>(api().KernelContext_GetInput, context, wiring_.inputs[i].index));
    Axes& axes = part.inputs[i].axes;
    for (std::size_t axis = 0; axis < std::min(axes.size(), shape.size()); ++axis) {
      if (axes[axis].kind != Axis::Kind::Open) continue;
      if (shape[axis] == 0)
        throw input_error("'{}' is empty, and an open size must be 1 or more",
                          printable(part.inputs[i].name));
      axes[axis].range = {shape[axis], shape[axis]};
      sizes.push_back(shape[axis]);
    }
  }
  const auto known = std::ranges::find_if(bundles_, [&](const auto& entry) { return entry.first == sizes; });
  if (known != bundles_.end()) return bundles_.splice(bundles_.begin(), bundles_, known);
  setting_.logger.warn(fmt::format(
      "kernfit builds for {}; with a range in the option batch or shape, it would build only once",
      joined(shape_flags(part), " ")));
  const TemporaryFolder folder;
  build(part, setting_.options, tuning_seconds_, folder.path() / "part.kfb", setting_.logger);
  if (bundles_.size() == kMostBundles) bundles_.pop_back();
  bundles_.emplace_front(std::move(sizes), load(folder.path() / "part.kfb"));
}

void FusedNode::run(OrtKernelContext* context) {
  const std::scoped_lock lock(mutex_);
  if (open_part_) bring_to_front(context, *open_part_);
  bundles_.front().second->run(context);
}

}  // namespace kernfit::ort
