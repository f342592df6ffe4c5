#pragma once

#include "kernels/ops/attention/attention.cuh"

namespace kf {

// Attention's two GEMMs in FP32, for any board. The four lanes of a row pass their weights round.
template <class P>
class SimtAttentionCore : public RowsInQuads {
  using Element = typename P::Element;
  static constexpr int kRows = P::kWarpRows / 8;

 public:
  static constexpr bool kKeysInPairs = false;
  static KF_DEVICE unsigned key(int i, unsigned lane) { return i * 4 + lane % 4; }
  static KF_DEVICE unsigned column(int j, unsigned lane) { return j / 4 * 16 + lane % 4 * 4 + j % 4; }

  static KF_DEVICE void score(SharedOffset queries, SharedOffset keys, unsigned lane,
                              float (&scores)[kRows][P::kWarpKeys / 4]) {
#pragma unroll 2
    for (int depth = 0; depth < P::kPaddedDepth; depth += 4) {
      float query[kRows][4];
#pragma unroll
      for (int r = 0; r < kRows; ++r) load_four(queries, r * 8 + lane / 4, depth, query[r]);
#pragma unroll
      for (int i = 0; i < P::kWarpKeys / 4; ++i) {
        float four[4];
        load_four(keys, key(i, lane), depth, four);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
#pragma unroll
          for (int e = 0; e < 4; ++e) scores[r][i] += query[r][e] * four[e];
        }
      }
    }
  }

  static KF_DEVICE void weigh(const float (&weights)[kRows][P::kWarpKeys / 4], SharedOffset values,
                              unsigned lane, float (&acc)[kRows][P::kPaddedDepth / 4]) {
#pragma unroll 1
    for (unsigned holder = 0; holder < 4; ++holder) {
#pragma unroll
      for (int i = 0; i < P::kWarpKeys / 4; ++i) {
        float weight[kRows];
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          weight[r] = __uint_as_float(shfl(__float_as_uint(weights[r][i]), lane / 4 * 4 + holder));
#pragma unroll
        for (int j = 0; j < P::kPaddedDepth / 4; j += 4) {
          float four[4];
          load_four(values, key(i, holder), column(j, lane), four);
#pragma unroll
          for (int e = 0; e < 4 * kRows; ++e) acc[e / 4][j + e % 4] += weight[e / 4] * four[e % 4];
        }
      }
    }
  }

 private:
  static KF_DEVICE void load_four(SharedOffset tile, unsigned row, unsigned first, float (&values)[4]) {
    to_floats<Element>(load_shared<4 * Element::kBytes>(tile + row * P::kRowBytes + first * Element::kBytes),
                       values);
  }
};

template <class P>
using SimtAttention = Attention<P, SimtAttentionCore<P>>;

}  // namespace kf
