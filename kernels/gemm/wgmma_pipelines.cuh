#pragma once

#include "kernels/gemm/wgmma_tiles.cuh"
#include "kernels/ptx/tma_pipeline.cuh"

// What WgmmaGemm keeps in shared memory, and the barriers by which its warps hand that to each other.

namespace kf {

// The output leaves in slabs of 64 channels, which are numbered across a block's tiles. A storing warp
// readies a slot, with the residual if there is one, a warpgroup writes its results there, and the warp
// stores them.
template <int First, int SlotBytes, int Slots, int Barriers, int Pairs>
struct Slabs {
  static constexpr int kEnd = First + Slots * SlotBytes;
  static constexpr int kBarriersEnd = Barriers + 16 * Pairs;

  static KF_DEVICE void init() {
#pragma unroll
    for (int i = 0; i < 2 * Pairs; ++i) mbarrier_init(Barriers + 8 * i, i < Pairs ? 1 : 128);
  }

  // `Pairs` is such that a barrier always has the same waiter, which then cannot get two phases ahead.
  static KF_DEVICE SharedOffset slot(unsigned slab) { return First + slab % Slots * SlotBytes; }
  static KF_DEVICE SharedOffset ready(unsigned slab) { return Barriers + 8 * (slab % Pairs); }
  static KF_DEVICE SharedOffset written(unsigned slab) { return ready(slab) + 8 * Pairs; }
  static KF_DEVICE unsigned parity(unsigned slab) { return slab / Pairs % 2; }
};

template <class P>
struct WgmmaMemory {
  using Tile = typename P::template Tile<P>;
  static constexpr int kSlabs = P::kWarpgroups * P::kOwnSlabs;
  static constexpr int kSteps = P::kLoads * Tile::kTaps;
  static constexpr int kRounds = ceil_div(P::kTiles, P::kClusters);
  static constexpr int kWeightRowBytes = 32 * P::kDepth;
  static constexpr int kWeightBytes = kSlabs * 64 * kWeightRowBytes;

  using Inputs = TmaPipeline<0, P::kInputSlotBytes, P::kInputSlots, P::kBarriers, P::kColumnPeers, 1,
                             (kRounds * P::kLoads > P::kInputSlots)>;
  using Outputs =
      Slabs<Inputs::kEnd, P::kOutputSlotBytes, P::kOutputSlots, Inputs::kBarriersEnd, P::kOutputPairs>;
  using Weights = TmaPipeline<Outputs::kEnd, kWeightBytes, P::kWeightSlots, Outputs::kBarriersEnd,
                              P::kRowPeers, P::kColumnPeers, !P::kResidentWeights>;
  static constexpr int kParts = Weights::kEnd;
  static constexpr int kPartsArrived = Weights::kBarriersEnd;
  static constexpr int kTurns = kPartsArrived + 8;

  // Each of four warps sets up some barriers.
  static KF_DEVICE void init(unsigned warp, unsigned lane) {
    constexpr int kTeamWarps = 4 * P::kWarpgroups;
    if (elect_one()) {
      if (warp == 0) Inputs::init(kTeamWarps);
      if (warp == 1) Weights::init(kTeamWarps);
      if (warp == 2) Outputs::init();
      if (warp == 3 && P::kTeams > 1) {
        mbarrier_init(kTurns, kTeamWarps);
        mbarrier_init(kTurns + 8, kTeamWarps);
      }
      if (warp == 3 && P::kSplits > 1) {
        mbarrier_init(kPartsArrived, 1);
        mbarrier_arrive_expect_tx(kPartsArrived, kSlabs * 64 * P::kTilePixels * 4);
      }
    }
    if (warp == 3 && P::kTrailingPixels > 0) clear_trailing_pixels(lane);
  }

  // The padding right of a patch's row is that left of the next, so the last row lacks it.
  static KF_DEVICE void clear_trailing_pixels(unsigned lane) {
#pragma unroll 1
    for (int byte = lane * 16; byte < P::kTrailingPixels * 128; byte += 512) {
#pragma unroll
      for (int slot = 0; slot < P::kInputSlots; ++slot)
        store_shared(slot * P::kInputSlotBytes + P::kInputBytes + byte, Bits<16>{});
    }
    fence_proxy_async();
  }
};

}  // namespace kf
