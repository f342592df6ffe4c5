#pragma once

#include <list>

#include "interop/onnxruntime/loaded_bundle.h"
#include "interop/onnxruntime/part.h"

namespace kernfit::ort {

/// What the nodes of one session share.
struct Setting {
  Options options;
  Logger logger;
  /// Null on a machine without one.
  std::shared_ptr<Gpu> gpu;
};

/// Runs a part of a model for ONNX Runtime. Threads take turns with it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const Setting& setting, Wiring wiring, const std::filesystem::path& bundle);
  /// For a part with open axes. It builds a bundle when a run brings new sizes for those.
  FusedNode(const Setting& setting, Wiring wiring, Part part, std::optional<double> tuning_seconds);

 private:
  FusedNode(const Setting& setting, Wiring wiring);

  [[nodiscard]] std::unique_ptr<LoadedBundle> load(const std::filesystem::path& path) const;
  void bring_to_front(OrtKernelContext* context, Part& part);
  void run(OrtKernelContext* context);

  const Setting& setting_;
  Wiring wiring_;
  std::optional<Part> open_part_;
  std::optional<double> tuning_seconds_;
  std::mutex mutex_;
  /// With the sizes of the open axes, the last used first.
  std::list<std::pair<std::vector<std::int64_t>, std::unique_ptr<LoadedBundle>>> bundles_;
};

}  // namespace kernfit::ort
