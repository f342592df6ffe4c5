#pragma once

#include "kernels/gemm/warp_mma.cuh"
#include "kernels/ops/attention/attention.cuh"

namespace kf {

// Attention's two GEMMs on mma.sync. The first leaves its accumulators just where the second wants its
// operands.
template <class P>
class MmaAttentionCore : public RowsInQuads {
  using Element = typename P::Element;
  static constexpr int kRows = P::kWarpRows / 8;

 public:
  static constexpr bool kKeysInPairs = true;
  static KF_DEVICE unsigned key(int i, unsigned lane) { return i / 2 * 8 + lane % 4 * 2 + i % 2; }
  static KF_DEVICE unsigned column(int j, unsigned lane) { return key(j, lane); }

  static KF_DEVICE void score(SharedOffset queries, SharedOffset keys, unsigned lane,
                              float (&scores)[kRows][P::kWarpKeys / 4]) {
#pragma unroll
    for (int depth = 0; depth < P::kPaddedDepth; depth += 16) {
      Bits<16> a[kRows / 2];
#pragma unroll
      for (int m = 0; m < kRows / 2; ++m)
        a[m] = ldmatrix(queries + (m * 16 + lane % 16) * P::kRowBytes + depth * 2 + lane / 16 * 16);
#pragma unroll
      for (int first = 0; first < P::kWarpKeys; first += 16) {
        add(a,
            ldmatrix(keys + (first + lane % 8 + lane / 16 * 8) * P::kRowBytes + depth * 2 +
                     lane / 8 % 2 * 16),
            first / 4, scores);
      }
    }
  }

  static KF_DEVICE void weigh(const float (&weights)[kRows][P::kWarpKeys / 4], SharedOffset values,
                              unsigned lane, float (&acc)[kRows][P::kPaddedDepth / 4]) {
#pragma unroll
    for (int first = 0; first < P::kWarpKeys; first += 16) {
      Bits<16> a[kRows / 2];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float* four = weights[r] + first / 4;
        a[r / 2].word[r % 2] = Element::pack(four[0], four[1]);
        a[r / 2].word[r % 2 + 2] = Element::pack(four[2], four[3]);
      }
#pragma unroll
      for (int depth = 0; depth < P::kPaddedDepth; depth += 16) {
        add(a, ldmatrix_trans(values + (first + lane % 16) * P::kRowBytes + depth * 2 + lane / 16 * 16),
            depth / 4, acc);
      }
    }
  }

 private:
  // Multiplies by 16 columns, into the four accumulators of each row from `first` on.
  template <int Count>
  static KF_DEVICE void add(const Bits<16> (&a)[kRows / 2], const Bits<16>& b, int first,
                            float (&acc)[kRows][Count]) {
#pragma unroll
    for (int m = 0; m < kRows / 2; ++m) {
#pragma unroll
      for (int half = 0; half < 4; half += 2) {
        float* upper = acc[2 * m] + first + half;
        float* lower = acc[2 * m + 1] + first + half;
        MmaAccumulator<F32> tile = {{upper[0], upper[1], lower[0], lower[1]}};
        tile.add(Element(), a[m], b.word[half], b.word[half + 1]);
        upper[0] = tile.value[0];
        upper[1] = tile.value[1];
        lower[0] = tile.value[2];
        lower[1] = tile.value[3];
      }
    }
  }
};

template <class P>
using MmaAttention = Attention<P, MmaAttentionCore<P>>;

}  // namespace kf
