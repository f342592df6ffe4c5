#pragma once

#include "kernels/gemm/volta_mma.cuh"

#if __CUDA_ARCH__ >= 750

namespace kf {

// One lane's share of a 16 by 8 tile of accumulators: two adjacent columns, in a row and in the row eight
// below it.
template <class Accumulator>
struct MmaAccumulator {
  float value[4];

  KF_DEVICE void set(float even, float odd) {
    value[0] = value[2] = even;
    value[1] = value[3] = odd;
  }
  KF_DEVICE float get(int lower, int column) const { return value[2 * lower + column]; }
  KF_DEVICE void add(F16, const Bits<16>& a, unsigned b0, unsigned b1) { mma_f16(value, a, b0, b1); }
#if __CUDA_ARCH__ >= 800
  KF_DEVICE void add(Bf16, const Bits<16>& a, unsigned b0, unsigned b1) { mma_bf16(value, a, b0, b1); }
  KF_DEVICE void add(Tf32, const Bits<16>& a, unsigned b0, unsigned b1) { mma_tf32(value, a, b0, b1); }
#endif
#if __CUDA_ARCH__ >= 890
  KF_DEVICE void add(F8, const Bits<16>& a, unsigned b0, unsigned b1) { mma_e4m3(value, a, b0, b1); }
#endif
};

// Its floats hold the bits of integers.
template <>
struct MmaAccumulator<I32> {
  int value[4];

  KF_DEVICE void set(float even, float odd) {
    value[0] = value[2] = __float_as_int(even);
    value[1] = value[3] = __float_as_int(odd);
  }
  KF_DEVICE float get(int lower, int column) const { return __uint_as_float(value[2 * lower + column]); }
  template <bool Unsigned>
  KF_DEVICE void add(Int8<Unsigned>, const Bits<16>& a, unsigned b0, unsigned b1) {
    mma_int8<Unsigned>(value, a, b0, b1);
  }
};

template <>
struct MmaAccumulator<F16> {
  unsigned pair[2];

  KF_DEVICE void set(float even, float odd) { pair[0] = pair[1] = F16::pack(even, odd); }
  KF_DEVICE float get(int lower, int column) const { return F16::unpack(pair[lower], column); }
  KF_DEVICE void add(F16, const Bits<16>& a, unsigned b0, unsigned b1) { mma_f16_acc_f16(pair, a, b0, b1); }
};

template <class Element>
KF_DEVICE Bits<16> load_fragment(Element, SharedOffset row) {
  return ldmatrix(row);
}

#if __CUDA_ARCH__ >= 800
KF_DEVICE Bits<16> load_fragment(Tf32, SharedOffset row) {
  Bits<16> bits = ldmatrix(row);
#pragma unroll
  for (int i = 0; i < 4; ++i) bits.word[i] = round_to_tf32(bits.word[i]);
  return bits;
}
#endif

// A warp's tile of `Rows` by `Columns` accumulators for mma.sync.
//
// B is packed with its columns permuted (see b_fragment_dims), such that a lane's accumulators are runs
// of P::kRun adjacent columns. The epilogue can then store 16 bytes at a time without a trip through shared
// memory.
template <class P, int Rows, int Columns>
class WarpMma {
 public:
  static constexpr int kStepBytes = 32;
  static constexpr int kRun = P::kRun;
  static constexpr int kRunsPerRow = Columns / (4 * kRun);
  static constexpr int kRuns = Rows / 8 * kRunsPerRow;

  struct ColumnsB {
    Bits<16> of[Columns / 16];
  };

  // Of 16 rows and the step's chunks of 16 bytes, the one whose address this lane gives.
  static KF_DEVICE unsigned row_of_a(unsigned lane) { return lane % 16; }
  static KF_DEVICE unsigned chunk_of_a(unsigned lane) { return lane / 16; }
  static KF_DEVICE Bits<16> load_a(SharedOffset row) { return load_fragment(Element(), row); }

  static KF_DEVICE ColumnsB load_b(SharedOffset b, unsigned lane) {
    ColumnsB columns;
#pragma unroll
    for (int j = 0; j < Columns / 16; ++j) {
      const SharedOffset row = b + j * 512 + lane * 16;
      columns.of[j] = P::kTransposeB ? ldmatrix_trans(row) : load_fragment(Element(), row);
    }
    return columns;
  }

  // For the i-th 16 rows alone.
  KF_DEVICE void multiply_rows(int i, const Bits<16>& a, const ColumnsB& b) {
#pragma unroll
    for (int j = 0; j < Columns / 8; ++j)
      acc_[i][j].add(Element(), a, b.of[j / 2].word[j % 2 * 2], b.of[j / 2].word[j % 2 * 2 + 1]);
  }

  KF_DEVICE void multiply(const Fragments<WarpMma, Rows>& fragments) {
#pragma unroll
    for (int j = 0; j < Columns / 8; ++j) {
      const Bits<16>& b = fragments.b.of[j / 2];
#pragma unroll
      for (int down = 0; down < Rows / 16; ++down) {
        // Turning round at each column's end keeps an operand in the reuse cache.
        const int i = j % 2 == 0 ? down : Rows / 16 - 1 - down;
        acc_[i][j].add(Element(), fragments.a[i], b.word[j % 2 * 2], b.word[j % 2 * 2 + 1]);
      }
    }
  }

  static KF_DEVICE unsigned row(unsigned run, unsigned lane) { return run / kRunsPerRow * 8 + lane / 4; }
  static KF_DEVICE unsigned column(unsigned run, unsigned lane) {
    return (run % kRunsPerRow * 4 + lane % 4) * kRun;
  }

  // Starts every row's accumulators in the columns of `run` from `values`.
  KF_DEVICE void set_columns(int run, const float (&values)[kRun]) {
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) {
#pragma unroll
      for (int j = 0; j < kRun / 2; ++j) acc_[i][run * (kRun / 2) + j].set(values[2 * j], values[2 * j + 1]);
    }
  }

  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int eighth = run / kRunsPerRow;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        runs[run][i] = acc_[eighth / 2][run % kRunsPerRow * (kRun / 2) + i / 2].get(eighth % 2, i % 2);
      }
    }
  }

 private:
  using Element = typename P::ElementA;
  MmaAccumulator<typename P::Accumulator> acc_[Rows / 16][Columns / 8];
};

}  // namespace kf

#endif
