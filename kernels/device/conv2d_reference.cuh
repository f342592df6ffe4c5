#pragma once

#include "kernels/device/plain_elements.cuh"

// The definition of conv2d, one output a thread. It shares no code with the routines.
template <class S>
__device__ void conv2d_reference(const void* input, const void* weight, const void* bias,
                                 const void* residual, void* output) {
  const long long index = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= 1ll * S::n * S::p * S::q * S::k) return;
  const int k = index % S::k;
  const int q = index / S::k % S::q;
  const int p = index / S::k / S::q % S::p;
  const int n = index / S::k / S::q / S::p;
  const int group_channels = S::c / S::groups;
  const int first_channel = k / (S::k / S::groups) * group_channels;

  float sum = 0.0f;
#pragma unroll 1
  for (int tap = 0; tap < S::r * S::s; ++tap) {
    const int y = p * S::stride_y - S::pad_top + tap / S::s * S::dilation_y;
    const int x = q * S::stride_x - S::pad_left + tap % S::s * S::dilation_x;
    if (y < 0 || y >= S::h || x < 0 || x >= S::w) continue;
    const long long pixel = ((1ll * n * S::h + y) * S::w + x) * S::c + first_channel;
    const long long filter = (1ll * k * S::r * S::s + tap) * group_channels;
#pragma unroll 4
    for (int c = 0; c < group_channels; ++c) {
      sum += plain::read(input, S::type, pixel + c) * plain::read(weight, S::type, filter + c);
    }
  }
  const float bias_value = bias != nullptr ? plain::read(bias, plain::kF32, k) : 0.0f;
  const float residual_value = residual != nullptr ? plain::read(residual, S::type, index) : 0.0f;
  plain::write(output, S::type, index, S::epilogue(sum, bias_value, residual_value));
}
