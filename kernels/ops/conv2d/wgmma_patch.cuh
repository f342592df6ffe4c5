#pragma once

#include "kernels/gemm/wgmma_tiles.cuh"

namespace kf {

// WgmmaGemm's tile of A for a stride of 1: whole rows of a few images with their padding, which all taps
// share. They lie row by row, and within a row image by image, so that a tap is one shift for all. Outputs at
// the padding's places are computed too, and the store drops them.
template <class P>
class PatchTile {
 public:
  static constexpr int kTaps = P::kFilterHeight * P::kFilterWidth;
  static KF_DEVICE unsigned shift(unsigned tap) {
    return tap / P::kFilterWidth * P::kDilationY * P::kTileImages * P::kPitch +
           tap % P::kFilterWidth * P::kDilationX;
  }

  static KF_DEVICE bool is_second(int) { return false; }

  KF_DEVICE explicit PatchTile(int tile)
      : image_(tile / kTilesDown * P::kTileImages), top_(tile % kTilesDown * P::kTileHeight) {}

  template <bool Multicast>
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, int number) const {
    tma_load<Multicast>(destination, map, {{number * chunk_k<P>(), -P::kPadLeft, image_, top_ - P::kPadTop}});
  }

  KF_DEVICE TmaCoord output(int channel, int) const { return {{channel, 0, image_, top_}}; }

 private:
  static constexpr int kTilesDown = ceil_div(P::kOutHeight, P::kTileHeight);

  int image_;
  int top_;
};

}  // namespace kf
