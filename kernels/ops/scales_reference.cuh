#pragma once

#include "core/plain_elements.cuh"

// The definition in kernels/ops/scales.h, but for the saturation, which plain::write does.
template <class S>
__device__ float scaled_output(float sum, const float* scales, int channel, int channels, float residual) {
  const auto is_byte = [](int type) { return type == plain::kI8 || type == plain::kU8; };
  if (is_byte(S::residual_type) || S::residual_type == plain::kF8)
    residual = (residual - scales[3]) * scales[2];
  const float result = S::epilogue(sum * scales[4 + channels + channel], scales[4 + channel], residual);
  if (is_byte(S::type)) return rintf(result * scales[0]) + scales[1];
  return S::type == plain::kF8 ? result * scales[0] : result;
}
