#pragma once

#include "interop/onnxruntime/part.h"

namespace kernfit::ort {

struct Partition {
  /// Nodes that ONNX Runtime can fuse into one, and that `kernfit tasks` has called buildable together.
  std::vector<std::pair<Nodes, Part>> claims;
  /// For each node that is left to other providers: which, and why.
  std::vector<std::string> left;
};

/// Claims what kernfit can build of the nodes that no provider has yet.
Partition partition(const OrtGraph* graph, const Options& options);

}  // namespace kernfit::ort
