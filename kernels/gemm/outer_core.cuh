#pragma once

#include "kernels/gemm/simt_core.cuh"

namespace kf {

// SimtCore for large FP32 tiles, on an input that is staged term by term. Each term is then an outer product
// of two vectors, which load while the term before is multiplied. The compiler can keep such a product's
// operands in different banks of registers, which it fails to do for SimtCore's: there, a third of the
// multiply-adds take a second cycle.
template <class P>
class OuterCore : public SimtSums<P> {
  using Sums = SimtSums<P>;

 public:
  KF_DEVICE OuterCore(Part part, unsigned) : Sums(part) {}

  // A thread's rows come in fours.
  KF_DEVICE unsigned row(unsigned run) const {
    const unsigned i = run / Sums::kRunsPerRow;
    return (i / 4 * Sums::kThreadRows + this->part_.row) * 4 + i % 4;
  }

  KF_DEVICE void enter(SharedOffset inputs, SharedOffset weights) { load(inputs, weights, 0); }

  // The last term waits for `turn_to`.
  KF_DEVICE void consume(SharedOffset inputs, SharedOffset weights) {
#pragma unroll
    for (int term = 0; term < Sums::kDepth - 1; ++term) {
      load(inputs, weights, term + 1);
      multiply(term);
    }
  }

  KF_DEVICE void turn_to(SharedOffset inputs, SharedOffset weights) {
    if (P::kSteps > 1) load(inputs, weights, 0);
    multiply(Sums::kDepth - 1);
  }

 private:
  KF_DEVICE void load(SharedOffset inputs, SharedOffset weights, int term) {
    const unsigned line = this->part_.slice * Sums::kDepth + term;
#pragma unroll
    for (int i = 0; i < P::kPartRows; i += 4) {
      const unsigned place = line * P::kInputPitch + row(i * Sums::kRunsPerRow);
      to_floats<F32>(load_shared<16>(inputs + 4 * place), a_[term % 2] + i);
    }
    this->load_weights(weights, line, b_[term % 2]);
  }

  KF_DEVICE void multiply(int term) {
    this->add_product([&](int i) { return a_[term % 2][i]; }, b_[term % 2]);
  }

  float a_[2][P::kPartRows];
  float b_[2][P::kPartColumns];
};

template <class P>
using OuterGemm = TiledGemm<P, OuterCore<P>>;

}  // namespace kf
