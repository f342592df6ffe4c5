#pragma once

#include "kernels/gemm/tiled_gemm.cuh"

namespace kf {

// A thread's tile of FP32 sums in registers. Neighbouring threads take neighbouring runs of columns, so that
// their reads of shared memory never conflict.
template <class P>
class SimtSums {
 public:
  static constexpr int kRun = 4;
  static constexpr int kRunsPerRow = P::kPartColumns / kRun;
  static constexpr int kRuns = P::kPartRows * kRunsPerRow;

  KF_DEVICE explicit SimtSums(Part part) : part_(part) {}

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
    for (int i = 0; i < P::kPartRows; ++i) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) sums_[i][run * kRun + j] = values[j];
    }
  }

  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) runs[run][j] = sums_[run / kRunsPerRow][run % kRunsPerRow * kRun + j];
    }
  }

 protected:
  using Element = typename P::Element;
  static constexpr int kThreadRows = P::kTileRows / P::kPartRows;
  static constexpr int kThreadColumns = P::kTileColumns / P::kPartColumns;
  static constexpr int kRunBytes = kRun * Element::kBytes;
  static constexpr int kDepth = P::kTileTerms / P::kSlices;

  KF_DEVICE void load_weights(SharedOffset tile, unsigned term, float (&b)[P::kPartColumns]) const {
    const SharedOffset first = tile + term * P::kTileColumns * Element::kBytes + part_.column * kRunBytes;
#pragma unroll
    for (int run = 0; run < kRunsPerRow; ++run)
      to_floats<Element>(load_shared<kRunBytes>(first + run * kThreadColumns * kRunBytes), b + run * kRun);
  }

  template <class InputOf>
  KF_DEVICE void add_product(InputOf input_of, const float (&b)[P::kPartColumns]) {
#pragma unroll
    for (int i = 0; i < P::kPartRows; ++i) {
#pragma unroll
      for (int across = 0; across < P::kPartColumns; ++across) {
        // Turning round at each row's end keeps an operand in the reuse cache.
        const int j = i % 2 == 0 ? across : P::kPartColumns - 1 - across;
        sums_[i][j] = fmaf(input_of(i), b[j], sums_[i][j]);
      }
    }
  }

  Part part_;

 private:
  float sums_[P::kPartRows][P::kPartColumns];
};

// TiledGemm's arithmetic in FP32 multiply-adds. Neighbouring threads take neighbouring rows, four terms at a
// time.
template <class P>
class SimtCore : public SimtSums<P> {
  using Sums = SimtSums<P>;

 public:
  KF_DEVICE SimtCore(Part part, unsigned) : Sums(part) {}

  KF_DEVICE unsigned row(unsigned run) const {
    return run / Sums::kRunsPerRow * Sums::kThreadRows + this->part_.row;
  }

  // A second set of operands would cost too many registers, so nothing is carried from tile to tile.
  KF_DEVICE void enter(SharedOffset, SharedOffset) {}
  KF_DEVICE void turn_to(SharedOffset, SharedOffset) {}

  KF_DEVICE void consume(SharedOffset inputs, SharedOffset weights) {
#pragma unroll(kUnroll)
    for (int step = 0; step < Sums::kDepth; step += Sums::kRun) {
      const unsigned term = this->part_.slice * Sums::kDepth + step;
      float a[P::kPartRows][Sums::kRun];
#pragma unroll
      for (int i = 0; i < P::kPartRows; ++i) {
        const int rows = i * Sums::kThreadRows;
        const SharedOffset place =
            SwizzledTile<kRowBytes>::offset(this->part_.row + rows % 8, term * Element::kBytes);
        to_floats<Element>(load_shared<Sums::kRunBytes>(inputs + place + rows / 8 * 8 * kRowBytes), a[i]);
      }
#pragma unroll
      for (int t = 0; t < Sums::kRun; ++t) {
        float b[P::kPartColumns];
        this->load_weights(weights, term + t, b);
        this->add_product([&](int i) { return a[i][t]; }, b);
      }
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kRowBytes = P::kTileTerms * Element::kBytes;
  // More than about a thousand multiply-adds in a row only slow the compiler and fill the instruction cache.
  static constexpr int kUnroll = P::kPartRows * P::kPartColumns > 64 ? 2 : 4;
};

template <class P>
using SimtGemm = TiledGemm<P, SimtCore<P>>;

}  // namespace kf
