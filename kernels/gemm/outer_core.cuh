#pragma once

#include "kernels/gemm/simt_core.cuh"

namespace kf {

// SimtCore for large FP32 tiles, on an A that is staged M-major. Each k is then an outer product
// of two vectors, which load while the k before is multiplied. The compiler can keep such a product's
// operands in different banks of registers, which it fails to do for SimtCore's: there, a third of the
// multiply-adds take a second cycle.
template <class P>
class OuterCore : public SimtAccumulators<P> {
  using Base = SimtAccumulators<P>;

 public:
  KF_DEVICE OuterCore(Part part, unsigned) : Base(part) {}

  // A thread's rows come in fours.
  KF_DEVICE unsigned row(unsigned run) const {
    const unsigned i = run / Base::kRunsPerRow;
    return (i / 4 * Base::kThreadRows + this->part_.row) * 4 + i % 4;
  }

  KF_DEVICE void load_first(SharedOffset tile_a, SharedOffset tile_b) { load(tile_a, tile_b, 0); }

  // The last k waits for `finish_tile`.
  KF_DEVICE void multiply_tile(SharedOffset tile_a, SharedOffset tile_b) {
#pragma unroll
    for (int k = 0; k < Base::kDepth - 1; ++k) {
      load(tile_a, tile_b, k + 1);
      multiply(k);
    }
  }

  KF_DEVICE void finish_tile(SharedOffset tile_a, SharedOffset tile_b) {
    if (P::kSteps > 1) load(tile_a, tile_b, 0);
    multiply(Base::kDepth - 1);
  }

 private:
  KF_DEVICE void load(SharedOffset tile_a, SharedOffset tile_b, int k) {
    const unsigned line = this->part_.slice * Base::kDepth + k;
#pragma unroll
    for (int i = 0; i < P::kPartM; i += 4) {
      const unsigned place = line * P::kPitchA + row(i * Base::kRunsPerRow);
      to_floats<F32>(load_shared<16>(tile_a + 4 * place), a_[k % 2] + i);
    }
    this->load_b(tile_b, line, b_[k % 2]);
  }

  KF_DEVICE void multiply(int k) {
    this->add_outer_product([&](int i) { return a_[k % 2][i]; }, b_[k % 2]);
  }

  float a_[2][P::kPartM];
  float b_[2][P::kPartN];
};

template <class P>
using OuterGemm = TiledGemm<P, OuterCore<P>>;

}  // namespace kf
