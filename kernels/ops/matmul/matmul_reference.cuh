#pragma once

#include "kernels/ops/scales_reference.cuh"

// The definition of matmul, one output at a time. It shares no code with the routines.
template <class S>
__device__ float matmul_sum(long long index, const void* input, const void* weight) {
  const long long batch = index / S::n / S::m;
  const long long row = index / S::n % S::m;
  const long long column = index % S::n;
  typename S::Sum sum = 0;
  for (long long i = 0; i < S::k; ++i) {
    sum += static_cast<typename S::Sum>(
        plain::read(input, S::input_type,
                    batch * S::m * S::k + (S::trans_a ? i * S::m + row : row * S::k + i)) *
        plain::read(weight, S::weight_type,
                    batch * S::n * S::k + (S::trans_b ? column * S::k + i : i * S::n + column)));
  }
  if (S::row_norm == 0.0f) return sum;
  float mean = 0.0f;
  float variance = 0.0f;
  for (long long i = 0; i < S::k; ++i) mean += plain::read(input, S::input_type, row * S::k + i) / S::k;
  for (long long i = 0; i < S::k; ++i) {
    const float apart = plain::read(input, S::input_type, row * S::k + i) - mean;
    variance += apart * apart / S::k;
  }
  return sum / sqrtf(variance + S::row_norm);
}
