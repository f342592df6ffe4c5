#pragma once

#include "kernels/ptx/elements.cuh"

// Kernels that each keep one unit of a GPU as busy as it can be. They write a zero, which the compiler cannot
// know.

KF_DEVICE void finish(char* output, unsigned value, unsigned zero) {
  if (value == 0x7fc00001u || threadIdx.x + blockIdx.x == 0) kf::store_word(output, 0, value & zero);
}

// Each thread reads `rounds` times 64 bytes.
extern "C" __global__ void peak_bandwidth(char* output, int rounds, int zero, const char* input) {
  unsigned all = 0;
#pragma unroll 4
  for (int i = 0; i < 4 * rounds; ++i) {
    const kf::Bits<16> bits =
        kf::load_global<16>(input + 16ull * ((blockIdx.x * 4 * rounds + i) * blockDim.x + threadIdx.x));
    all ^= bits.word[0] ^ bits.word[1] ^ bits.word[2] ^ bits.word[3];
  }
  finish(output, all, zero);
}

// Each thread does `rounds` times 256 multiply-adds.
extern "C" __global__ void peak_fp32(char* output, int rounds, int zero) {
  const float factor = 0.5f + zero;
  float sums[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) sums[i] = threadIdx.x + i;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 256; ++i) sums[i % 8] = fmaf(sums[i % 8], factor, 1.0f);
  }
#pragma unroll
  for (int i = 1; i < 8; ++i) sums[0] += sums[i];
  finish(output, __float_as_uint(sums[0]), zero);
}

// Each thread does `rounds` times 2048 multiply-adds.
extern "C" __global__ void peak_tensor(char* output, int rounds, int zero) {
  const unsigned operand = 0x2c002c00u + threadIdx.x + zero;
  float sums[8][8];
#pragma unroll
  for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] = i;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#if __CUDA_ARCH__ >= 750
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      float(&four)[4] = reinterpret_cast<float(&)[4]>(sums[i % 8]);
      kf::mma_f16(four, kf::Bits<16>{{operand, operand, operand, operand}}, operand, operand);
    }
#elif __CUDA_ARCH__ >= 700
#pragma unroll
    for (int i = 0; i < 64; ++i) kf::mma_m8n8k4(sums[i % 8], operand, operand, operand, operand);
#endif
  }
#pragma unroll
  for (int i = 1; i < 64; ++i) sums[0][0] += sums[i / 8][i % 8];
  finish(output, __float_as_uint(sums[0][0]), zero);
}
