#pragma once

#include "kernels/ptx/wgmma_ptx.cuh"

// The ways in which WgmmaGemm's pixels reach shared memory. A load brings 64 channels of each pixel, and
// serves kTaps steps, each of which reads it from `shift` rows on.

namespace kf {

constexpr int kChunkChannels = 64;

// A matrix, or an image under a 1 by 1 filter.
template <class P>
class RowTile {
 public:
  static constexpr int kTaps = 1;
  static KF_DEVICE unsigned shift(unsigned) { return 0; }

  KF_DEVICE explicit RowTile(int tile) : first_(tile * P::kTilePixels) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    tma_load<Multicast>(destination, map, {{number * kChunkChannels, first_, 0, 0}});
  }

  KF_DEVICE TmaCoord output(int channel, int pixel) const { return {{channel, first_ + pixel, 0, 0}}; }

 protected:
  int first_;
};

// Any convolution: the copy engine gathers each tap's pixels.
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
    constexpr unsigned kChunks = ceil_div(P::kChannels, kChunkChannels);
    const unsigned tap = number / kChunks;
    tma_load_im2col<Multicast>(destination, map,
                               {{static_cast<int>(number % kChunks) * kChunkChannels, left_, top_, image_}},
                               tap % P::kFilterWidth * P::kDilationX, tap / P::kFilterWidth * P::kDilationY);
  }

 private:
  int left_;
  int top_;
  int image_;
};

// For a stride of 1: whole rows of a few images with their padding, which all taps share. They lie row by
// row, and within a row image by image, so that a tap is one shift for all. The sums of the padding's places
// are computed too, and the store drops them.
template <class P>
class PatchTile {
 public:
  static constexpr int kTaps = P::kFilterHeight * P::kFilterWidth;
  static KF_DEVICE unsigned shift(unsigned tap) {
    return tap / P::kFilterWidth * P::kDilationY * P::kTileImages * P::kPitch +
           tap % P::kFilterWidth * P::kDilationX;
  }

  KF_DEVICE explicit PatchTile(int tile)
      : image_(tile / kTilesDown * P::kTileImages), top_(tile % kTilesDown * P::kTileHeight) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    tma_load<Multicast>(destination, map,
                        {{number * kChunkChannels, -P::kPadLeft, image_, top_ - P::kPadTop}});
  }

  KF_DEVICE TmaCoord output(int channel, int) const { return {{channel, 0, image_, top_}}; }

 private:
  static constexpr int kTilesDown = ceil_div(P::kOutHeight, P::kTileHeight);

  int image_;
  int top_;
};

}  // namespace kf
