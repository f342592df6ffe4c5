#pragma once

#include "kernels/gemm/simt_core.cuh"

namespace kf {

// TiledGemm's arithmetic in dp4a. A word of B is four values of k for one column, and the accumulators hold
// the bits of integers.
template <class P>
class Dp4aCore : public SimtAccumulators<P> {
  using Base = SimtAccumulators<P>;

 public:
  KF_DEVICE Dp4aCore(Part part, unsigned) : Base(part) {}

  KF_DEVICE unsigned row(unsigned run) const {
    return run / Base::kRunsPerRow * Base::kThreadRows + this->part_.row;
  }

  KF_DEVICE void load_first(SharedOffset, SharedOffset) {}
  KF_DEVICE void finish_tile(SharedOffset, SharedOffset) {}

  KF_DEVICE void multiply_tile(SharedOffset tile_a, SharedOffset tile_b) {
#pragma unroll(P::kPartM* P::kPartN > 64 ? 2 : 4)
    for (int step = 0; step < Base::kDepth; step += 16) {
      const unsigned k = this->part_.slice * Base::kDepth + step;
      Bits<16> a[P::kPartM];
#pragma unroll
      for (int i = 0; i < P::kPartM; ++i) a[i] = load_shared<16>(this->place_of_a(tile_a, i, k));
#pragma unroll
      for (int t = 0; t < 4; ++t) {
#pragma unroll
        for (int run = 0; run < Base::kRunsPerRow; ++run)
          multiply(typename P::ElementA(), a, t,
                   load_shared<16>(tile_b + (k + 4 * t) * P::kTileN + 4 * this->column(run)), run);
      }
    }
  }

 private:
  template <bool Unsigned>
  KF_DEVICE void multiply(Int8<Unsigned>, const Bits<16> (&a)[P::kPartM], int t, const Bits<16>& b, int run) {
#pragma unroll
    for (int i = 0; i < 4 * P::kPartM; ++i) {
      float& sum = this->acc_[i / 4][4 * run + i % 4];
      sum = __uint_as_float(dp4a<Unsigned>(a[i / 4].word[t], b.word[i % 4], __float_as_int(sum)));
    }
  }
};

template <class P>
using Dp4aGemm = TiledGemm<P, Dp4aCore<P>>;

}  // namespace kf
