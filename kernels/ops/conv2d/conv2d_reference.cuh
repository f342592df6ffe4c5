#pragma once

#include "core/plain_elements.cuh"

// The definitions of conv2d and its transpose, one output at a time. They share no code with the routines.

template <class S>
__device__ float conv2d_sum(long long index, const void* input, const void* weight) {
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
  return sum;
}

template <class S>
__device__ float conv_transpose_sum(long long index, const void* input, const void* weight) {
  const int k = index % S::k;
  const int n = index / S::k / S::q / S::p;
  const int group_channels = S::c / S::groups;

  float sum = 0.0f;
#pragma unroll 1
  for (int tap = 0; tap < S::r * S::s; ++tap) {
    const int y = index / S::k / S::q % S::p + S::pad_top - tap / S::s * S::dilation_y;
    const int x = index / S::k % S::q + S::pad_left - tap % S::s * S::dilation_x;
    if (y < 0 || x < 0 || y % S::stride_y != 0 || x % S::stride_x != 0) continue;
    if (y / S::stride_y >= S::h || x / S::stride_x >= S::w) continue;
    const long long pixel = (1ll * n * S::h + y / S::stride_y) * S::w + x / S::stride_x;
    for (int c = 0; c < group_channels; ++c) {
      sum += plain::read(input, S::type, pixel * S::c + k / (S::k / S::groups) * group_channels + c) *
             plain::read(weight, S::type, (1ll * k * S::r * S::s + tap) * group_channels + c);
    }
  }
  return sum;
}
