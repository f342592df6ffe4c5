#pragma once

#include <fstream>
#include <map>

#include "core/files.h"
#include "interop/onnxruntime/graph.h"

namespace kernfit::ort {

/// Writes some of a graph's nodes as an ONNX file for the kernfit command. All its files share one file of
/// weights. It encodes them itself, since a second libprotobuf does not belong in someone else's process.
class ModelWriter {
 public:
  explicit ModelWriter(const OrtGraph* graph);

  /// Why it cannot write the node. Empty if it can.
  std::string fault_of(const OrtNode* node);
  /// The constants that the nodes read go with them.
  std::filesystem::path write(const Nodes& nodes, const Values& inputs, const Values& outputs);
  /// The files last as long as this does.
  [[nodiscard]] std::shared_ptr<const TemporaryFolder> folder() const { return folder_; }

 private:
  const std::string& encoded(const OrtNode* node);
  const std::string& encoded(const OrtValueInfo* constant);

  std::shared_ptr<const TemporaryFolder> folder_ = std::make_shared<const TemporaryFolder>();
  std::ofstream weights_;
  std::string versions_;
  std::map<const void*, std::string> encoded_;
  std::int64_t files_ = 0;
};

}  // namespace kernfit::ort
