#pragma once

#include "kernels/ops/scales.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {

/// Turns the model's values into a single layer's buffers, and its output buffer back into a value.
class LayerOperands {
 public:
  /// What the folded nodes make of each channel: x * scale + shift.
  struct Affine {
    std::vector<double> scale;
    std::vector<double> shift;
  };

  /// With `keys`, the buffers are packed in each run's sizes. They must outlive it.
  LayerOperands(Scope& scope, const Layer& layer, const Graph& graph, const RangedWorkload::Keys& keys);

  [[nodiscard]] bool has(const std::string& buffer) const { return layer_.inputs.contains(buffer); }
  /// Dense, or a channel slice if the layer takes those.
  Value input(const Buffer& buffer);
  /// The elements of a constant weight or bias.
  HostTensor constant(const Buffer& buffer);
  Scales scales();
  /// With the extents that the inputs so far have.
  [[nodiscard]] Value as_in_model(const Value& stored) const;

 private:
  Value in_ranges(const Buffer& buffer, const Operand& operand, const Value& given);
  Value arranged(const Buffer& buffer, const Operand& operand);
  HostTensor weights_of_8_bits();
  Value stored(const Buffer& buffer, const Value& value);
  void carry_extents(const Buffer& buffer, const Value& given);
  [[nodiscard]] HostTensor folded(const Buffer& buffer, const Operand& operand,
                                  const HostTensor& source) const;

  Scope& scope_;
  const Layer& layer_;
  const Graph& graph_;
  const RangedWorkload::Keys& keys_;
  Affine affine_;
  Extents extents_;
};

}  // namespace kernfit::lowering
