#pragma once

#include "core/plain_elements.cuh"

// The definitions of softmax and layer norm, one row at a time. They share no code with the routines.

template <class S>
__device__ void softmax_row(long long row, const void* input, void* output) {
  const long long first = row / S::inner * S::n * S::inner + row % S::inner;
  float most = plain::read(input, S::type, first);
  for (long long i = 1; i < S::n; ++i) most = fmaxf(most, plain::read(input, S::type, first + i * S::inner));
  double total = 0;
  for (long long i = 0; i < S::n; ++i)
    total += expf(plain::read(input, S::type, first + i * S::inner) - most);
  for (long long i = 0; i < S::n; ++i) {
    const long long index = first + i * S::inner;
    plain::write(output, S::type, index, expf(plain::read(input, S::type, index) - most) / total);
  }
}

template <class S>
__device__ void layer_norm_row(long long row, const void* input, const void* weight, const void* bias,
                               void* output) {
  double sum = 0;
  double squares = 0;
  for (long long i = 0; i < S::n; ++i) {
    const double x = plain::read(input, S::type, row * S::n + i);
    sum += x;
    squares += x * x;
  }
  const double mean = sum / S::n;
  const float deviation = sqrtf(fmaxf(squares / S::n - mean * mean, 0.0f) + S::epsilon);
  for (long long i = 0; i < S::n; ++i) {
    const float x = (plain::read(input, S::type, row * S::n + i) - mean) / deviation;
    plain::write(output, S::type, row * S::n + i,
                 x * plain::read(weight, plain::kF32, i) + plain::read(bias, plain::kF32, i));
  }
}
