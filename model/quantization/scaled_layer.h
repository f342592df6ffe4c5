#pragma once

#include "kernels/ops/sum_math.h"
#include "model/graph/layer.h"

namespace kernfit {

/// The 8-bit tensor that a value is dequantised from.
std::optional<std::pair<std::string, Quantization>> source_of(const std::string& value,
                                                              const LayerContext& context);

/// Lets a convolution or a matrix product read the 8-bit tensors that its operands are dequantised from, and
/// write the one that its result is quantised to. It comes straight after Fusion::fuse_after.
void take_8_bit_tensors(const LayerContext& context, Layer& layer, Fused& fused, SumMath& math);

}  // namespace kernfit
