#pragma once

#include "model/graph/input_shapes.h"
#include "model/lowering/network.h"
#include "runtime/run/run_bundle.h"
#include "tuner/deploy/cover.h"

namespace kernfit::cli {

/// An ONNX file, which may be lowered several times in different ways.
class ModelSource {
 public:
  explicit ModelSource(std::string path);

  [[nodiscard]] std::vector<std::string> input_names() const;
  /// Gives the inputs whose sizes are still open those of these tensors.
  void take_shapes(const Tensors& given, ModelOptions& options) const;
  [[nodiscard]] const std::vector<DeclaredTensor>& inputs() const { return inputs_; }
  /// Takes out the tensors that decide shapes, and so must be constants.
  Tensors take_parameters(Tensors& given) const;

  /// From now on, the model has these values as its outputs.
  void observe(std::vector<std::string> values) { outputs_ = std::move(values); }

  /// Throws InputError, naming the file. Notices are printed the first time only.
  lowering::Network lower(const ModelOptions& options, const Tensors& constants);
  /// The forms to lower it in, for these sources.
  [[nodiscard]] Cover cover(const ModelOptions& options, const Tensors& constants,
                            const KernelSources& sources) const;

  /// A calibrated model with some more layers in f16.
  struct Mixed {
    ModelOptions options;
    std::vector<std::string> layers;
  };
  /// For the layers that the log has measured as no faster in 8 bits, if there are any.
  [[nodiscard]] std::optional<Mixed> mixed(const ModelOptions& options, const Tensors& constants,
                                           const KernelSources& sources) const;

 private:
  [[nodiscard]] Graph prepared(ModelOptions options, const Tensors& constants) const;

  std::string path_;
  /// Lowering uses it up.
  std::optional<Graph> graph_;
  std::vector<DeclaredTensor> inputs_;
  std::vector<std::string> parameters_;
  std::vector<std::string> outputs_;
};

}  // namespace kernfit::cli
