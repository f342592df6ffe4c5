#pragma once

#include "kernels/device/tiled_gemm.cuh"

namespace kf {

// TiledGemm's arithmetic in FP32 multiply-adds, on a tile of sums in each thread's registers. Neighbouring
// threads take neighbouring rows and runs of columns, so that their reads of shared memory never conflict.
template <class P>
class SimtCore {
 public:
  static constexpr int kRun = 4;
  static constexpr int kRunsPerRow = P::kPartColumns / kRun;
  static constexpr int kRuns = P::kPartRows * kRunsPerRow;

  KF_DEVICE SimtCore(Part part, unsigned) : part_(part) {}

  // This thread's place among those of its slice, in the order in which the schedule pairs rows.
  KF_DEVICE unsigned position() const {
    return kThreadRows % 2 == 0 ? (part_.row / 2 * kThreadColumns + part_.column) * 2 + part_.row % 2
                                : part_.row * kThreadColumns + part_.column;
  }
  KF_DEVICE unsigned row(unsigned run) const { return run / kRunsPerRow * kThreadRows + part_.row; }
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

  // A second set of operands would cost too many registers, so nothing is carried from tile to tile.
  KF_DEVICE void enter(SharedOffset, SharedOffset) {}
  KF_DEVICE void turn_to(SharedOffset, SharedOffset) {}

  KF_DEVICE void consume(SharedOffset inputs, SharedOffset weights) {
#pragma unroll(kUnroll)
    for (int step = 0; step < kDepth; step += kRun) {
      const unsigned term = part_.slice * kDepth + step;
      float a[P::kPartRows][kRun];
#pragma unroll
      for (int i = 0; i < P::kPartRows; ++i) {
        const int rows = i * kThreadRows;
        const SharedOffset place =
            SwizzledTile<kRowBytes>::offset(part_.row + rows % 8, term * Element::kBytes);
        to_floats<Element>(load_shared<kRunBytes>(inputs + place + rows / 8 * 8 * kRowBytes), a[i]);
      }
#pragma unroll
      for (int t = 0; t < kRun; ++t) {
        multiply(a, t, weights + (term + t) * P::kTileColumns * Element::kBytes + part_.column * kRunBytes);
      }
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kThreadRows = P::kTileRows / P::kPartRows;
  static constexpr int kThreadColumns = P::kTileColumns / P::kPartColumns;
  static constexpr int kRowBytes = P::kTileTerms * Element::kBytes;
  static constexpr int kRunBytes = kRun * Element::kBytes;
  static constexpr int kDepth = P::kTileTerms / P::kSlices;
  // More than about a thousand multiply-adds in a row only slow the compiler and fill the instruction cache.
  static constexpr int kUnroll = P::kPartRows * P::kPartColumns > 64 ? 2 : 4;

  KF_DEVICE void multiply(const float (&a)[P::kPartRows][kRun], int t, SharedOffset weights) {
    float b[P::kPartColumns];
#pragma unroll
    for (int run = 0; run < kRunsPerRow; ++run) {
      to_floats<Element>(load_shared<kRunBytes>(weights + run * kThreadColumns * kRunBytes), b + run * kRun);
    }
#pragma unroll
    for (int i = 0; i < P::kPartRows; ++i) {
#pragma unroll
      for (int j = 0; j < P::kPartColumns; ++j) sums_[i][j] = fmaf(a[i][t], b[j], sums_[i][j]);
    }
  }

  Part part_;
  float sums_[P::kPartRows][P::kPartColumns];
};

template <class P>
using SimtGemm = TiledGemm<P, SimtCore<P>>;

}  // namespace kf
