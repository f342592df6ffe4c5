#pragma once

#include <set>

#include "model/quantization/quantization.h"

namespace onnx {
class ModelProto;
}

namespace kernfit {

/// Where a model of reals gets QuantizeLinear and DequantizeLinear nodes. A node is named by its first
/// output.
struct QdqPlan {
  struct Activation {
    Quantization quantization;
    /// The value's own, which its scale has too.
    DType real = DType::F32;
    /// The nodes that read it quantised.
    std::set<std::string> readers;
  };
  struct Weights {
    HostTensor values;
    HostTensor scales;
    std::int64_t axis = 0;
  };

  /// By value.
  std::map<std::string, Activation> activations;
  /// By layer.
  std::map<std::string, Weights> weights;

  /// The first in which such nodes are standard.
  [[nodiscard]] std::int64_t least_opset() const;
  /// The model's functions must have been inlined. Initializers that nothing reads any more are dropped.
  void apply(onnx::ModelProto& model) const;
};

}  // namespace kernfit
