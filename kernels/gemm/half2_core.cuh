#pragma once

#include "kernels/gemm/simt_core.cuh"

namespace kf {

// TiledGemm's arithmetic in HFMA2, which multiplies a value of A with two adjacent columns of B. The sums in
// f16 are kept short: after each span of steps, they are added to accumulators in FP32.
template <class P>
class Half2Core : public SimtAccumulators<P, 8> {
  using Base = SimtAccumulators<P, 8>;

 public:
  KF_DEVICE Half2Core(Part part, unsigned) : Base(part) {}

  KF_DEVICE unsigned row(unsigned run) const {
    return run / Base::kRunsPerRow * Base::kThreadRows + this->part_.row;
  }

  KF_DEVICE void load_first(SharedOffset, SharedOffset) {}

  KF_DEVICE void multiply_tile(SharedOffset tile_a, SharedOffset tile_b) {
#pragma unroll(kUnroll)
    for (int step = 0; step < Base::kDepth; step += 8) {
      const unsigned k = this->part_.slice * Base::kDepth + step;
      Bits<16> a[P::kPartM];
#pragma unroll
      for (int i = 0; i < P::kPartM; ++i) a[i] = load_shared<16>(this->place_of_a(tile_a, i, k));
#pragma unroll
      for (int t = 0; t < 8; ++t) {
#pragma unroll
        for (int run = 0; run < Base::kRunsPerRow; ++run)
          multiply(a, t, load_shared<16>(this->place_of_b(tile_b, k + t, run)), run);
      }
    }
  }

  KF_DEVICE void finish_tile(SharedOffset, SharedOffset) {}

  KF_DEVICE void finish_span() {
#pragma unroll
    for (int i = 0; i < P::kPartM; ++i) {
#pragma unroll
      for (int j = 0; j < P::kPartN; ++j) this->acc_[i][j] += F16::unpack(sums_[i][j / 2], j % 2);
#pragma unroll
      for (int j = 0; j < P::kPartN / 2; ++j) sums_[i][j] = 0;
    }
  }

 private:
  // About two thousand instructions in a row, which the instruction cache holds.
  static constexpr int kUnroll = max(512 / (P::kPartM * P::kPartN), 1);

  KF_DEVICE void multiply(const Bits<16> (&a)[P::kPartM], int t, const Bits<16>& b, int run) {
#pragma unroll
    for (int i = 0; i < P::kPartM; ++i) {
      const unsigned both = broadcast_half(a[i].word[t / 2], t % 2);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums_[i][4 * run + j] = fma_f16x2(both, b.word[j], sums_[i][4 * run + j]);
    }
  }

  unsigned sums_[P::kPartM][P::kPartN / 2] = {};
};

template <class P>
using Half2Gemm = TiledGemm<P, Half2Core<P>>;

}  // namespace kf
