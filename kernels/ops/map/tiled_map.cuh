#pragma once

#include "kernels/ir/scalar_math.cuh"

namespace kf {

// The routine of most kernels between the tuned ones. The output is a matrix, and each thread computes a
// small tile of it from a generated expression. A tile of several rows transposes in registers: its loads are
// vectors along one axis, and its stores along the other.
template <class P>
class TiledMap {
 public:
  template <class... Inputs>
  KF_DEVICE TiledMap(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned block, unsigned thread) const {
    constexpr unsigned kBlocksAcross = (P::kTilesAcross - 1) / P::kBlockAcross + 1;
    constexpr unsigned kBlockDown = P::kThreads / P::kBlockAcross;
    // A warp is kWarpAcross tiles wide, so that it takes whole sectors along both axes.
    const unsigned across = thread % P::kWarpAcross + thread / (P::kWarpAcross * kBlockDown) * P::kWarpAcross;
    const unsigned row = block / kBlocksAcross * kBlockDown + thread / P::kWarpAcross % kBlockDown;
    const unsigned column = block % kBlocksAcross * P::kBlockAcross + across;
    if (row < sizes.tiles_down && column < sizes.tiles_across) P::tile(row, column, inputs_, sizes, output_);
  }

 private:
  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
