#pragma once

#include "kernels/gemm/fragments.cuh"

#if __CUDA_ARCH__ >= 700

namespace kf {

// WarpMma for Volta's mma.m8n8k4, in which each of a warp's four quad pairs multiplies an 8 by 8 tile. They
// are arranged two by two. Without ldmatrix, a lane loads 8 values of k of its own row of A and its own
// column of B, which serve two MMAs. A step of B lies as [column][k].
template <class P, int Rows, int Columns>
class VoltaMma {
 public:
  static constexpr int kStepBytes = 16;
  static constexpr int kRun = 4;
  static constexpr int kRunsPerRow = Columns / 16;
  static constexpr int kRuns = Rows / 8 * kRunsPerRow;

  struct ColumnsB {
    Bits<16> of[Columns / 16];
  };

  // Eight adjacent lanes take eight adjacent rows, whose loads never conflict.
  static KF_DEVICE unsigned row_of_a(unsigned lane) { return lane / 16 * 8 + lane % 8; }
  static KF_DEVICE unsigned chunk_of_a(unsigned) { return 0; }
  static KF_DEVICE Bits<16> load_a(SharedOffset row) { return load_shared<16>(row); }

  // The columns are so permuted that a lane's four accumulators of a row are adjacent.
  static KF_DEVICE ColumnsB load_b(SharedOffset b, unsigned lane) {
    ColumnsB columns;
#pragma unroll
    for (int j = 0; j < kRunsPerRow; ++j)
      columns.of[j] = load_shared<16>(b + (column(j, lane) + lane / 16 * 2 + lane % 2) * 16);
    return columns;
  }

  KF_DEVICE void multiply_rows(int i, const Bits<16>& a, const ColumnsB& b) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) multiply_half(i, a, b, word);
  }

  KF_DEVICE void multiply(const Fragments<VoltaMma, Rows>& fragments) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int i = 0; i < Rows / 16; ++i) multiply_half(i, fragments.a[i], fragments.b, word);
    }
  }

  // Of every 16 rows a lane has two, 2 apart.
  static KF_DEVICE unsigned row(unsigned run, unsigned lane) {
    const unsigned own = run / kRunsPerRow;
    return own / 2 * 16 + lane / 16 * 8 + (lane & 5) + own % 2 * 2;
  }
  static KF_DEVICE unsigned column(unsigned run, unsigned lane) {
    return run % kRunsPerRow * 16 + (lane & 8) + (lane & 2) * 2;
  }

  KF_DEVICE void set_columns(int run, const float (&values)[kRun]) {
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) {
#pragma unroll
      for (int value = 0; value < 8; ++value) acc_[i][run][value] = values[value / 4 * 2 + value % 2];
    }
  }

  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int own = run / kRunsPerRow;
#pragma unroll
      for (int j = 0; j < kRun; ++j)
        runs[run][j] = acc_[own / 2][run % kRunsPerRow][j / 2 * 4 + own % 2 * 2 + j % 2];
    }
  }

 private:
  KF_DEVICE void multiply_half(int i, const Bits<16>& a, const ColumnsB& b, int word) {
#pragma unroll
    for (int j = 0; j < kRunsPerRow; ++j)
      mma_m8n8k4(acc_[i][j], a.word[word], a.word[word + 1], b.of[j].word[word], b.of[j].word[word + 1]);
  }

  float acc_[Rows / 16][kRunsPerRow][8];
};

}  // namespace kf

#endif
