#pragma once

#include "kernels/ptx/wgmma_ptx.cuh"

// The ways in which WgmmaGemm's tiles of A reach shared memory. A load brings 128 bytes of K for each row,
// and serves kTaps steps, each of which reads it from `shift` rows on.

namespace kf {

template <class P>
__device__ constexpr int chunk_k() {
  return 128 / P::ElementA::kBytes;
}

// A matrix, or an image under a 1 by 1 filter.
template <class P>
class RowTile {
 public:
  static constexpr int kTaps = 1;
  static KF_DEVICE unsigned shift(unsigned) { return 0; }
  // Whether a load is from a second tensor.
  static KF_DEVICE bool is_second(int) { return false; }

  KF_DEVICE explicit RowTile(int tile) : first_(tile * P::kTileM) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    tma_load<Multicast>(destination, map, {{number * chunk_k<P>(), first_, 0, 0}});
  }

  KF_DEVICE TmaCoord output(int column, int row) const { return {{column, first_ + row, 0, 0}}; }

 protected:
  int first_;
};

// Any convolution: TMA's im2col mode gathers each tap's pixels.
template <class P>
class Im2colTile : public RowTile<P> {
 public:
  KF_DEVICE explicit Im2colTile(int tile)
      : RowTile<P>(tile),
        left_(this->first_ % P::kOutWidth * P::kStrideX - P::kPadLeft),
        top_(this->first_ / P::kOutWidth % P::kOutHeight * P::kStrideY - P::kPadTop),
        image_(this->first_ / (P::kOutHeight * P::kOutWidth)) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    constexpr unsigned kChunks = ceil_div(P::kChannels, chunk_k<P>());
    const unsigned tap = number / kChunks;
    tma_load_im2col<Multicast>(destination, map,
                               {{static_cast<int>(number % kChunks) * chunk_k<P>(), left_, top_, image_}},
                               tap % P::kFilterWidth * P::kDilationX, tap / P::kFilterWidth * P::kDilationY);
  }

 private:
  int left_;
  int top_;
  int image_;
};

// The channels of two images side by side. One that is strided over comes through the im2col mode.
template <class P>
class ConcatTile : public RowTile<P> {
 public:
  static KF_DEVICE bool is_second(int number) { return number >= kFirstLoads; }

  KF_DEVICE explicit ConcatTile(int tile)
      : RowTile<P>(tile),
        x_(this->first_ % P::kOutWidth),
        y_(this->first_ / P::kOutWidth % P::kOutHeight),
        image_(this->first_ / (P::kOutHeight * P::kOutWidth)) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    is_second(number) ? load_part<Multicast, P::SecondPart::kStride>(destination, map, number - kFirstLoads)
                      : load_part<Multicast, P::FirstPart::kStride>(destination, map, number);
  }

 private:
  static constexpr int kFirstLoads = P::FirstPart::kChannels / chunk_k<P>();

  template <bool Multicast, int Stride>
  KF_DEVICE void load_part(TmaDestination destination, const TensorMap* map, int number) const {
    if (Stride == 1) return RowTile<P>::template load<Multicast>(destination, map, number);
    tma_load_im2col<Multicast>(destination, map, {{number * chunk_k<P>(), x_ * Stride, y_ * Stride, image_}},
                               0, 0);
  }

  int x_;
  int y_;
  int image_;
};

}  // namespace kf
