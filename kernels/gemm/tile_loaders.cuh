#pragma once

#include "kernels/gemm/copies.cuh"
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

// Loads weights that were packed as the very bytes that shared memory is to hold.
template <class P>
class PackedLoader {
 public:
  static constexpr bool kConstant = true;

  KF_DEVICE PackedLoader(const char* weights, unsigned group, unsigned tile_column, unsigned split,
                         unsigned thread)
      : from_(weights +
              ((group * kTilesAcross + tile_column) * P::kSplits + split) * (1ull * P::kSteps * kTileBytes) +
              thread * 16),
        byte_(thread * 16) {}

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      copies_.start(i, tile + byte_ + i * kPassBytes, from_ + i * kPassBytes, true, wanted && covers(i));
    }
    from_ += kTileBytes;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) copies_.land(i, tile + byte_ + i * kPassBytes, wanted && covers(i));
  }

 private:
  static constexpr int kTilesAcross = (P::kColumns - 1) / P::kTileColumns + 1;
  static constexpr int kTileBytes = P::kTileColumns * P::kTileTerms * P::Element::kBytes;
  static constexpr int kPassBytes = P::kThreads * 16;
  static constexpr int kPasses = ceil_div(kTileBytes, kPassBytes);

  KF_DEVICE bool covers(int pass) const {
    return (pass + 1) * kPassBytes <= kTileBytes || byte_ + pass * kPassBytes < kTileBytes;
  }

  const char* from_;
  unsigned byte_;
  Copies<16, kPasses> copies_;
};

// Builds the same bytes from weights that could not be packed ahead of time.
template <class P>
class GatheringLoader {
 public:
  static constexpr bool kConstant = false;

  KF_DEVICE GatheringLoader(const char* weights, unsigned group, unsigned tile_column, unsigned split,
                            unsigned thread)
      : weights_(weights),
        group_(group),
        column_(tile_column * P::kTileColumns),
        term_(split * (P::kSteps * P::kTileTerms)),
        thread_(thread) {}

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const unsigned column = column_ + P::weight_column(element(i));
      const unsigned term = term_ + P::weight_term(element(i));
      const Place from = weight_place<P>(typename P::Layout(), group_, column, term);
      copies_.start(i, tile + element(i) * Element::kBytes, element_at<Element>(weights_, from.index),
                    from.exists && column < P::kColumns && term < P::kTerms,
                    wanted && element(i) < kElements);
    }
    term_ += P::kTileTerms;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
#pragma unroll
    for (int i = 0; i < kPasses; ++i)
      copies_.land(i, tile + element(i) * Element::kBytes, wanted && element(i) < kElements);
  }

 private:
  using Element = typename P::Element;
  static constexpr int kElements = P::kTileColumns * P::kTileTerms;
  static constexpr int kPasses = ceil_div(kElements / P::kWeightVector, P::kThreads);

  KF_DEVICE unsigned element(int pass) const { return (pass * P::kThreads + thread_) * P::kWeightVector; }

  const char* weights_;
  unsigned group_;
  unsigned column_;
  unsigned term_;
  unsigned thread_;
  Copies<P::kWeightVector * Element::kBytes, kPasses> copies_;
};

// Loads tiles of the matrix that a convolution's input would unfold to: a row for each output pixel, and a
// column, or "term", for each filter tap and channel. Padding, and all that lies beyond the matrix, reads as
// zero.
template <class P>
class Im2colLoader {
 public:
  KF_DEVICE Im2colLoader(const char* input, unsigned group, unsigned first_pixel, unsigned first_term,
                         unsigned thread)
      : input_(input), row_(thread / kLanes), lane_(thread % kLanes), term_(first_term) {
#pragma unroll
    for (int i = 0; i < kRowPasses; ++i) {
      const unsigned pixel = first_pixel + row_ + i * kPassRows;
      const unsigned image = pixel / (P::kOutHeight * P::kOutWidth);
      top_[i] = pixel / P::kOutWidth % P::kOutHeight * P::kStrideY - P::kPadTop;
      left_[i] = pixel % P::kOutWidth * P::kStrideX - P::kPadLeft;
      const unsigned corner = kPixelForPixel ? pixel : (image * P::kHeight + top_[i]) * P::kWidth + left_[i];
      corner_[i] = corner * P::kPixelStride + group * P::kGroupStride;
      live_[i] = P::kPixels % P::kTileRows == 0 || pixel < P::kPixels;
    }
  }

  // Each call starts the next tile.
  KF_DEVICE void start(SharedOffset tile, bool wanted) {
#pragma unroll
    for (int j = 0; j < kColumnPasses; ++j) {
      const unsigned column = (lane_ + j * kLanes) * P::kInVector;
      // Where a tile never straddles two taps, the tap is the same for all threads.
      const unsigned tap = kOneTap ? 0 : (kTileInOneTap ? term_ : term_ + column) / P::kGroupChannels;
      const unsigned down = tap / P::kFilterWidth * P::kDilationY;
      const unsigned right = tap % P::kFilterWidth * P::kDilationX;
      // Passes that are a constant apart share one address.
      const unsigned further = kTileInOneTap ? j * kLanes * P::kInVector : 0;
      const unsigned step = (down * P::kWidth + right) * P::kPixelStride +
                            (term_ + column - further - tap * P::kGroupChannels) * P::kTermStride;
      const bool has_term = kTermsFit || term_ + column < P::kTerms;
#pragma unroll
      for (int i = 0; i < kRowPasses; ++i) {
        const bool inside =
            (!P::kPaddedY || top_[i] + down < P::kHeight) && (!P::kPaddedX || left_[i] + right < P::kWidth);
        const char* first = element_at<Element>(input_, corner_[i] + step);
        copies_.start(j * kRowPasses + i, place(tile, i, j),
                      element_at<Element>(first, further * P::kTermStride), has_term && live_[i] && inside,
                      wanted && covers(i));
      }
    }
    term_ += P::kTileTerms;
  }

  KF_DEVICE void land(SharedOffset tile, bool wanted) const {
#pragma unroll
    for (int j = 0; j < kColumnPasses; ++j) {
#pragma unroll
      for (int i = 0; i < kRowPasses; ++i)
        copies_.land(j * kRowPasses + i, place(tile, i, j), wanted && covers(i));
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kRowBytes = P::kTileTerms * Element::kBytes;
  static constexpr int kVectorBytes = P::kInVector * Element::kBytes;
  // The threads that share a row: a power of two that divides the block. Where the tile is stored term by
  // term, eight terms of four rows fall in different banks.
  static constexpr int kLanes =
      min(min(kRowBytes / kVectorBytes, P::kThreads & -P::kThreads), P::kInputPitch > 0 ? 8 : 1024);
  static constexpr int kColumnPasses = kRowBytes / kVectorBytes / kLanes;
  static constexpr int kPassRows = P::kThreads / kLanes;
  static constexpr int kRowPasses = ceil_div(P::kTileRows, kPassRows);

  static constexpr bool kOneTap = P::kTerms == P::kGroupChannels;
  static constexpr bool kTileInOneTap = P::kGroupChannels % P::kTileTerms == 0;
  static constexpr bool kTermsFit = P::kTerms == P::kSplits * P::kSteps * P::kTileTerms;
  static constexpr bool kPixelForPixel = P::kStrideY == 1 && P::kStrideX == 1 && P::kPadTop == 0 &&
                                         P::kPadLeft == 0 && P::kOutHeight == P::kHeight &&
                                         P::kOutWidth == P::kWidth;

  KF_DEVICE bool covers(int pass) const {
    return (pass + 1) * kPassRows <= P::kTileRows || row_ + pass * kPassRows < P::kTileRows;
  }

  KF_DEVICE SharedOffset place(SharedOffset tile, int row_pass, int column_pass) const {
    const int rows = row_pass * kPassRows;
    const unsigned byte = (lane_ + column_pass * kLanes) * kVectorBytes;
    if (P::kInputPitch > 0) {
      SharedOffset first = tile + (lane_ * P::kInputPitch + row_) * 4;
      // Otherwise the compiler adds the slot last, and keeps a register for every pass.
      asm("" : "+r"(first));
      return first + (column_pass * kLanes * P::kInputPitch + rows) * 4;
    }
    return tile + (SwizzledTile<kRowBytes>::offset(row_ + rows % 8, byte) + rows / 8 * 8 * kRowBytes);
  }

  const char* input_;
  unsigned row_;
  unsigned lane_;
  unsigned term_;
  // The first input pixel of each row's window. One in the padding wraps, and so fails the unsigned
  // comparisons.
  unsigned top_[kRowPasses];
  unsigned left_[kRowPasses];
  unsigned corner_[kRowPasses];
  bool live_[kRowPasses];
  Copies<kVectorBytes, kRowPasses * kColumnPasses> copies_;
};

}  // namespace kf
