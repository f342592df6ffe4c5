#pragma once

#include "kernels/ops/scales_reference.cuh"

// The definitions of conv2d and its transpose, one output at a time. They share no code with the routines.

// `source(output, shift, stride)` is the input's coordinate along one axis, which may lie outside it.
template <class S, class Source>
__device__ float window_sum(long long index, const void* input, const void* weight, Source source) {
  const int k = index % S::k;
  const int q = index / S::k % S::q;
  const int p = index / S::k / S::q % S::p;
  const int n = index / S::k / S::q / S::p;
  const int group_channels = S::c / S::groups;
  const int first_channel = k / (S::k / S::groups) * group_channels;

  typename S::Sum sum = 0;
#pragma unroll 1
  for (int tap = 0; tap < S::kFilterHeight * S::kFilterWidth; ++tap) {
    const int y = source(p, tap / S::kFilterWidth * S::kDilationY - S::kPadTop, S::kStrideY);
    const int x = source(q, tap % S::kFilterWidth * S::kDilationX - S::kPadLeft, S::kStrideX);
    if (y < 0 || y >= S::kHeight || x < 0 || x >= S::kWidth) continue;
    const long long pixel = ((1ll * n * S::kHeight + y) * S::kWidth + x) * S::c + first_channel;
    const long long filter = (1ll * k * S::kFilterHeight * S::kFilterWidth + tap) * group_channels;
#pragma unroll 4
    for (int c = 0; c < group_channels; ++c) {
      sum += static_cast<typename S::Sum>(plain::read(input, S::input_type, pixel + c) *
                                          plain::read(weight, S::weight_type, filter + c));
    }
  }
  return sum;
}

template <class S>
__device__ float conv2d_sum(long long index, const void* input, const void* weight) {
  return window_sum<S>(index, input, weight,
                       [](int output, int shift, int stride) { return output * stride + shift; });
}

template <class S>
__device__ float conv_transpose_sum(long long index, const void* input, const void* weight) {
  return window_sum<S>(index, input, weight, [](int output, int shift, int stride) {
    return (output - shift) % stride == 0 ? (output - shift) / stride : -1;
  });
}
