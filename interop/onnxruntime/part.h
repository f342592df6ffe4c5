#pragma once

#include "core/files.h"
#include "interop/onnxruntime/input_sizes.h"

namespace kernfit::ort {

/// Nodes of a model that become one bundle, as an ONNX file. It outlives ONNX Runtime's graph.
struct Part {
  struct Input {
    std::string name;
    Axes axes;
  };

  std::shared_ptr<const TemporaryFolder> folder;
  std::filesystem::path file;
  /// In the order of the file's, and so of the bundle's.
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  /// How many workloads it has to tune.
  std::int64_t tasks = 0;
};

/// Such as "--shape=ids=1..8x128", for each input that the model does not fix.
std::vector<std::string> shape_flags(const Part& part);
/// The first input with an open axis, or null.
const Part::Input* open_input(const Part& part);

}  // namespace kernfit::ort
