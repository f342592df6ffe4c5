#pragma once

#include "kernels/ops/attention/attention.cuh"

namespace kf {

// Attention's two GEMMs on Volta's mma.m8n8k4, with the quad pairs two by two as in VoltaMma. A row's
// accumulators are in the lanes that differ in bits 1 and 3, whereas an MMA wants a row of A from one lane,
// so the weights change lanes between the GEMMs.
template <class P>
class VoltaAttentionCore {
  static constexpr int kRows = P::kWarpRows / 8;

 public:
  static constexpr bool kKeysInPairs = true;
  static KF_DEVICE unsigned row(int r, unsigned lane) {
    return r / 2 * 16 + lane / 16 * 8 + (lane & 5) + r % 2 * 2;
  }
  static KF_DEVICE unsigned key(int i, unsigned lane) {
    return i / 4 * 16 + (lane & 10) + i / 2 % 2 * 4 + i % 2;
  }
  static KF_DEVICE unsigned column(int j, unsigned lane) { return key(j, lane); }

  template <class Combine>
  static KF_DEVICE float reduce_row(float value, Combine combine) {
    value = combine(value, shfl_xor(value, 2));
    return combine(value, shfl_xor(value, 8));
  }

  static KF_DEVICE void score(SharedOffset queries, SharedOffset keys, unsigned lane,
                              float (&scores)[kRows][P::kWarpKeys / 4]) {
#pragma unroll
    for (int byte = 0; byte < 2 * P::kPaddedDepth; byte += 16) {
      Bits<16> a[kRows / 2];
#pragma unroll
      for (int m = 0; m < kRows / 2; ++m)
        a[m] = load_shared<16>(queries + (m * 16 + lane / 16 * 8 + lane % 8) * P::kRowBytes + byte);
#pragma unroll
      for (int first = 0; first < P::kWarpKeys; first += 16) {
        const Bits<16> b =
            load_shared<16>(keys + (first + (lane & 11) + lane / 16 * 4) * P::kRowBytes + byte);
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          const int word = i / (kRows / 2) * 2;
          add<false>(a[i % (kRows / 2)].word + word, b.word + word, i % (kRows / 2), first / 4, scores);
        }
      }
    }
  }

  static KF_DEVICE void weigh(const float (&weights)[kRows][P::kWarpKeys / 4], SharedOffset values,
                              unsigned lane, float (&acc)[kRows][P::kPaddedDepth / 4]) {
#pragma unroll
    for (int pair = 0; pair < P::kWarpKeys / 4; pair += 2) {
      // Four keys of the lane's own half of 16, and four of the other half.
      unsigned a[kRows / 2][2][2];
#pragma unroll
      for (int m = 0; m < kRows / 2; ++m)
        gather_row(weights[2 * m] + pair, weights[2 * m + 1] + pair, lane, a[m]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const unsigned own_key = pair / 4 * 16 + ((lane & 8) ^ half * 8) + pair % 4 * 2 + lane % 4;
#pragma unroll
        for (int depth = 0; depth < P::kPaddedDepth; depth += 16) {
          const Bits<8> b =
              load_shared<8>(values + own_key * P::kRowBytes + 2 * (depth + (lane & 8) + lane / 16 * 4));
#pragma unroll
          for (int m = 0; m < kRows / 2; ++m) add<true>(a[m][half], b.word, m, depth / 4, acc);
        }
      }
    }
  }

 private:
  static KF_DEVICE unsigned exchanged(unsigned word, int distance) {
    return __float_as_uint(shfl_xor(__uint_as_float(word), distance));
  }

  // From a pair of keys in each of the lane's two rows.
  static KF_DEVICE void gather_row(const float* upper, const float* lower, unsigned lane,
                                   unsigned (&a)[2][2]) {
    const bool takes_lower = (lane & 2) != 0;
    const unsigned both[2] = {F16::pack(upper[0], upper[1]), F16::pack(lower[0], lower[1])};
    const unsigned theirs = exchanged(takes_lower ? both[0] : both[1], 2);
    a[0][0] = takes_lower ? theirs : both[0];
    a[0][1] = takes_lower ? both[1] : theirs;
    a[1][0] = exchanged(a[0][0], 8);
    a[1][1] = exchanged(a[0][1], 8);
  }

  // Into the four accumulators from `first` on, in both rows of the m-th 16.
  template <bool BInRows, int Count>
  static KF_DEVICE void add(const unsigned* a, const unsigned* b, int m, int first,
                            float (&acc)[kRows][Count]) {
    float tile[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) tile[i] = acc[2 * m + i / 2 % 2][first + i / 4 * 2 + i % 2];
    BInRows ? mma_m8n8k4_rows(tile, a[0], a[1], b[0], b[1]) : mma_m8n8k4(tile, a[0], a[1], b[0], b[1]);
#pragma unroll
    for (int i = 0; i < 8; ++i) acc[2 * m + i / 2 % 2][first + i / 4 * 2 + i % 2] = tile[i];
  }
};

template <class P>
using VoltaAttention = Attention<P, VoltaAttentionCore<P>>;

}  // namespace kf
