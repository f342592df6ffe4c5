#pragma once

#include "kernels/gemm/tiled_gemm.cuh"

namespace kf {

// A thread's tile of FP32 accumulators in registers. Neighbouring threads take neighbouring runs of columns,
// so that their reads of shared memory never conflict.
template <class P, int Run = 4>
class SimtAccumulators {
 public:
  static constexpr int kRun = Run;
  static constexpr int kRunsPerRow = P::kPartN / kRun;
  static constexpr int kRuns = P::kPartM * kRunsPerRow;

  KF_DEVICE explicit SimtAccumulators(Part part) : part_(part) {}

  // This thread's place among those of its slice, in the order in which the schedule pairs rows.
  KF_DEVICE unsigned position() const {
    return kThreadRows % 2 == 0 ? (part_.row / 2 * kThreadColumns + part_.column) * 2 + part_.row % 2
                                : part_.row * kThreadColumns + part_.column;
  }
  KF_DEVICE unsigned column(unsigned run) const {
    return (run % kRunsPerRow * kThreadColumns + part_.column) * kRun;
  }

  KF_DEVICE void set_columns(int run, const float (&values)[kRun]) {
#pragma unroll
    for (int i = 0; i < P::kPartM; ++i) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) acc_[i][run * kRun + j] = values[j];
    }
  }

  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) runs[run][j] = acc_[run / kRunsPerRow][run % kRunsPerRow * kRun + j];
    }
  }

  KF_DEVICE void finish_span() {}

 protected:
  using Element = typename P::ElementB;
  static constexpr int kThreadRows = P::kTileM / P::kPartM;
  static constexpr int kThreadColumns = P::kTileN / P::kPartN;
  static constexpr int kRunBytes = kRun * Element::kBytes;
  static constexpr int kDepth = P::kTileK / P::kSlices;

  // Of this thread's i-th row, where neighbouring threads take neighbouring rows.
  KF_DEVICE SharedOffset place_of_a(SharedOffset tile, int i, unsigned k) const {
    constexpr int kRowBytes = P::kTileK * P::ElementA::kBytes;
    const int rows = i * kThreadRows;
    return tile + SwizzledTile<kRowBytes>::offset(part_.row + rows % 8, k * P::ElementA::kBytes) +
           rows / 8 * 8 * kRowBytes;
  }

  KF_DEVICE SharedOffset place_of_b(SharedOffset tile, unsigned k, int run) const {
    return tile + k * P::kTileN * Element::kBytes + part_.column * kRunBytes +
           run * kThreadColumns * kRunBytes;
  }

  KF_DEVICE void load_b(SharedOffset tile, unsigned k, float (&b)[P::kPartN]) const {
#pragma unroll
    for (int run = 0; run < kRunsPerRow; ++run)
      to_floats<Element>(load_shared<kRunBytes>(place_of_b(tile, k, run)), b + run * kRun);
  }

  template <class AOf>
  KF_DEVICE void add_outer_product(AOf a_of, const float (&b)[P::kPartN]) {
#pragma unroll
    for (int i = 0; i < P::kPartM; ++i) {
#pragma unroll
      for (int across = 0; across < P::kPartN; ++across) {
        // Turning round at each row's end keeps an operand in the reuse cache.
        const int j = i % 2 == 0 ? across : P::kPartN - 1 - across;
        acc_[i][j] = fmaf(a_of(i), b[j], acc_[i][j]);
      }
    }
  }

  Part part_;
  float acc_[P::kPartM][P::kPartN];
};

// TiledGemm's arithmetic in FP32 multiply-adds. Neighbouring threads take neighbouring rows, four values of k
// at a time.
template <class P>
class SimtCore : public SimtAccumulators<P> {
  using Base = SimtAccumulators<P>;

 public:
  KF_DEVICE SimtCore(Part part, unsigned) : Base(part) {}

  KF_DEVICE unsigned row(unsigned run) const {
    return run / Base::kRunsPerRow * Base::kThreadRows + this->part_.row;
  }

  // A second set of operands would cost too many registers, so nothing is carried from tile to tile.
  KF_DEVICE void load_first(SharedOffset, SharedOffset) {}
  KF_DEVICE void finish_tile(SharedOffset, SharedOffset) {}

  KF_DEVICE void multiply_tile(SharedOffset tile_a, SharedOffset tile_b) {
#pragma unroll(kUnroll)
    for (int step = 0; step < Base::kDepth; step += Base::kRun) {
      const unsigned k = this->part_.slice * Base::kDepth + step;
      float a[P::kPartM][Base::kRun];
#pragma unroll
      for (int i = 0; i < P::kPartM; ++i)
        to_floats<Element>(load_shared<Base::kRun * Element::kBytes>(this->place_of_a(tile_a, i, k)), a[i]);
#pragma unroll
      for (int t = 0; t < Base::kRun; ++t) {
        float b[P::kPartN];
        this->load_b(tile_b, k + t, b);
        this->add_outer_product([&](int i) { return a[i][t]; }, b);
      }
    }
  }

 private:
  using Element = typename P::ElementA;
  // More than about a thousand multiply-adds in a row only slow the compiler and fill the instruction cache.
  static constexpr int kUnroll = P::kPartM * P::kPartN > 64 ? 2 : 4;
};

template <class P>
using SimtGemm = TiledGemm<P, SimtCore<P>>;

}  // namespace kf
