#pragma once

#include "kernels/gemm/a_matrices.cuh"
#include "kernels/gemm/copies.cuh"
#include "kernels/gemm/fused.cuh"
#include "kernels/gemm/layouts.cuh"

namespace kf {

// A row-major tile in shared memory whose 16-byte chunks are swizzled, so that the same chunk of eight
// adjacent rows falls in eight different groups of banks.
template <int RowBytes>
struct SwizzledTile {
  static constexpr int kRowsPerLine = max(1, 128 / RowBytes);
  static constexpr int kChunks = min(8, RowBytes / 16);

  // The pattern repeats every eight rows.
  static KF_DEVICE SharedOffset offset(unsigned row, unsigned byte) {
    return row * RowBytes + (byte ^ row / kRowsPerLine % kChunks * 16);
  }
};

// Loads a B that was packed as the very bytes that shared memory is to hold.
template <class P>
class PackedLoader {
 public:
  static constexpr bool kConstant = true;

  KF_DEVICE PackedLoader(const char* b, unsigned batch, unsigned tile_n, unsigned split, unsigned thread)
      : from_(b + ((batch * kTilesN + tile_n) * P::kSplits + split) * (1ull * P::kSteps * P::kTileBytesB) +
              thread * 16),
        byte_(thread * 16) {}

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      copies_.start(i, tile + byte_ + i * kPassBytes, from_ + i * kPassBytes, true, wanted && covers(i));
    }
    from_ += P::kTileBytesB;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) copies_.land(i, tile + byte_ + i * kPassBytes, wanted && covers(i));
  }

 private:
  static constexpr int kTilesN = (P::kN - 1) / P::kTileN + 1;
  static constexpr int kPassBytes = P::kThreads * 16;
  static constexpr int kPasses = ceil_div(P::kTileBytesB, kPassBytes);

  KF_DEVICE bool covers(int pass) const {
    return (pass + 1) * kPassBytes <= P::kTileBytesB || byte_ + pass * kPassBytes < P::kTileBytesB;
  }

  const char* from_;
  unsigned byte_;
  Copies<16, kPasses, P::kAsyncCopies> copies_;
};

// Builds the same bytes from a B that could not be packed ahead of time.
template <class P>
class GatheringLoader {
 public:
  static constexpr bool kConstant = false;

  KF_DEVICE GatheringLoader(const char* b, unsigned batch, unsigned tile_n, unsigned split, unsigned thread)
      : b_(b),
        batch_(batch),
        column_(tile_n * P::kTileN),
        k_(split * (P::kSteps * P::kTileK)),
        thread_(thread) {}

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const unsigned column = column_ + P::n_of_b(element(i));
      const unsigned k = k_ + P::k_of_b(element(i));
      const Place from = b_place<P>(typename P::Layout(), batch_, column, k);
      copies_.start(i, tile + element(i) * Element::kBytes, element_at<Element>(b_, from.index),
                    from.exists && column < P::kN && k < P::kK, wanted && element(i) < kElements);
    }
    k_ += P::kTileK;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
#pragma unroll
    for (int i = 0; i < kPasses; ++i)
      copies_.land(i, tile + element(i) * Element::kBytes, wanted && element(i) < kElements);
  }

 private:
  using Element = typename P::ElementB;
  static constexpr int kElements = P::kTileN * P::kTileK;
  static constexpr int kPasses = ceil_div(kElements / P::kVectorB, P::kThreads);

  KF_DEVICE unsigned element(int pass) const { return (pass * P::kThreads + thread_) * P::kVectorB; }

  const char* b_;
  unsigned batch_;
  unsigned column_;
  unsigned k_;
  unsigned thread_;
  Copies<P::kVectorB * Element::kBytes, kPasses, P::kAsyncCopies> copies_;
};

// Loads tiles of A into a SwizzledTile, or M-major where P::kPitchA is set. `Matrix` is one of those in
// a_matrices.cuh. All that lies beyond the matrix reads as zero.
template <class P, class Matrix>
class LoaderA {
 public:
  KF_DEVICE LoaderA(const char* a, FusedBuffers fused, unsigned batch, unsigned first_m, unsigned rows,
                    unsigned first_k, unsigned thread)
      : a_(a), fused_(fused), row_(thread / kLanes), lane_(thread % kLanes), k_(first_k) {
#pragma unroll
    for (int i = 0; i < kRowPasses; ++i) {
      const unsigned m = first_m + row_ + i * kPassRows;
      rows_[i] = Matrix::row(batch, m);
      const bool exists = P::kTilesFitM || m < rows;
      // Where rows of the image are tested anyway, one far outside it saves a predicate.
      if (Matrix::kBoundY > 0 && !exists) rows_[i].y = 0x80000000u;
      live_[i] = Matrix::kBoundY > 0 || exists;
    }
  }

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int j = 0; j < kColumnPasses; ++j) {
      const unsigned column = (lane_ + j * kLanes) * P::kVectorA;
      // Where a tile never straddles two taps, the tap is the same for all threads.
      const unsigned number = P::kK == Matrix::kTapK ? 0 : (kTileInOneTap ? k_ : k_ + column) / Matrix::kTapK;
      const Position tap = Matrix::tap(number);
      const bool has_k = kTilesFitK || k_ + column < P::kK;
      bool valid[kRowPasses];
#pragma unroll
      for (int i = 0; i < kRowPasses; ++i) {
        valid[i] = has_k && live_[i] && (Matrix::kBoundY == 0 || rows_[i].y + tap.y < Matrix::kBoundY) &&
                   (Matrix::kBoundX == 0 || rows_[i].x + tap.x < Matrix::kBoundX);
      }
      start_column(ProducerOf<P>(), tile, j, tap.offset, k_ + column - number * Matrix::kTapK, valid, wanted);
    }
    k_ += P::kTileK;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
    if (!is_copied(ProducerOf<P>())) return;
#pragma unroll
    for (int j = 0; j < kColumnPasses; ++j) {
#pragma unroll
      for (int i = 0; i < kRowPasses; ++i)
        copies_.land(j * kRowPasses + i, place(tile, i, j), wanted && covers(i));
    }
  }

 private:
  using Element = typename P::ElementA;
  static constexpr int kRowBytes = P::kTileK * Element::kBytes;
  static constexpr int kVectorBytes = P::kVectorA * Element::kBytes;
  // The threads that share a row: a power of two that divides the block. Where the tile is M-major, eight k
  // of four rows fall in different banks.
  static constexpr int kLanes =
      min(min(kRowBytes / kVectorBytes, P::kThreads & -P::kThreads), P::kPitchA > 0 ? 8 : 1024);
  static constexpr int kColumnPasses = kRowBytes / kVectorBytes / kLanes;
  static constexpr int kPassRows = P::kThreads / kLanes;
  static constexpr int kRowPasses = ceil_div(P::kTileM, kPassRows);

  static constexpr bool kTileInOneTap = Matrix::kTapK % P::kTileK == 0;
  static constexpr bool kTilesFitK = P::kK == P::kSplits * P::kSteps * P::kTileK;

  KF_DEVICE void start_column(NotFused, SharedOffset tile, int j, unsigned tap, unsigned channel,
                              const bool (&valid)[kRowPasses], bool wanted) {
    // Passes that are a constant apart share one address.
    const unsigned further = Matrix::kRunK % P::kTileK == 0 ? j * kLanes * P::kVectorA : 0;
    const unsigned step = tap + (channel - further) * Matrix::kStrideK;
#pragma unroll
    for (int i = 0; i < kRowPasses; ++i) {
      const char* first = Matrix::address(a_, fused_.second, rows_[i], step);
      copies_.start(j * kRowPasses + i, place(tile, i, j),
                    element_at<Element>(first, further * Matrix::kStrideK), valid[i], wanted && covers(i));
    }
  }

  template <class Producer>
  KF_DEVICE void start_column(Producer, SharedOffset tile, int j, unsigned tap, unsigned channel,
                              const bool (&inside)[kRowPasses], bool wanted) {
    if (!wanted) return;
    unsigned pixels[kRowPasses];
    bool valid[kRowPasses];
#pragma unroll
    for (int i = 0; i < kRowPasses; ++i) {
      pixels[i] = (rows_[i].offset + tap) / Matrix::kTapK;
      valid[i] = inside[i] && covers(i);
    }
    float values[kRowPasses][P::kVectorA];
    Producer::compute(a_, fused_, pixels, valid, channel, values);
#pragma unroll
    for (int i = 0; i < kRowPasses; ++i) {
      if (covers(i)) store_shared(place(tile, i, j), from_floats<Element, P::kVectorA>(values[i]));
    }
  }

  // A producer has stored its values already.
  static KF_DEVICE bool is_copied(NotFused) { return true; }
  template <class Producer>
  static KF_DEVICE bool is_copied(Producer) {
    return false;
  }

  KF_DEVICE bool covers(int pass) const {
    return (pass + 1) * kPassRows <= P::kTileM || row_ + pass * kPassRows < P::kTileM;
  }

  KF_DEVICE SharedOffset place(SharedOffset tile, int row_pass, int column_pass) const {
    const int rows = row_pass * kPassRows;
    const unsigned byte = (lane_ + column_pass * kLanes) * kVectorBytes;
    if (P::kPitchA > 0) {
      SharedOffset first = tile + (lane_ * P::kPitchA + row_) * 4;
      // Otherwise the compiler adds the stage's offset last, and keeps a register for every pass.
      asm("" : "+r"(first));
      return first + (column_pass * kLanes * P::kPitchA + rows) * 4;
    }
    return tile + (SwizzledTile<kRowBytes>::offset(row_ + rows % 8, byte) + rows / 8 * 8 * kRowBytes);
  }

  const char* a_;
  FusedBuffers fused_;
  unsigned row_;
  unsigned lane_;
  unsigned k_;
  Position rows_[kRowPasses];
  bool live_[kRowPasses];
  Copies<kVectorBytes, kRowPasses * kColumnPasses, P::kAsyncCopies> copies_;
};

}  // namespace kf
