#pragma once

#include "kernels/gemm/warp_mma.cuh"
#include "kernels/ops/chain/window_conv.cuh"
#include "kernels/ops/conv2d/stem_conv.cuh"

namespace kf {

// WindowConv's first layer on mma.sync. The warps take P::kPartM pixels in turn, for all of the tile's
// channels.
template <class P, class InputPatch>
class MmaWindowCore {
  using Warp = WarpMma<P, P::kPartM, P::kTileN>;

 public:
  using Patch = InputPatch;
  static constexpr int kRun = Warp::kRun;

  KF_DEVICE MmaWindowCore(const Output<P, kRun>& first, unsigned first_column, unsigned thread)
      : thread_(thread) {
#pragma unroll
    for (int run = 0; run < Warp::kRunsPerRow; ++run)
      first.initial(first_column + Warp::column(run, thread % 32), true, bias_[run]);
  }

  template <class Give>
  KF_DEVICE void multiply(Give give) const {
    const unsigned lane = thread_ % 32;
#pragma unroll 1
    for (unsigned first = thread_ / 32 * P::kPartM; first < P::kFirstPixels;
         first += P::kThreads / 32 * P::kPartM) {
      Warp warp;
#pragma unroll
      for (int run = 0; run < Warp::kRunsPerRow; ++run) warp.set_columns(run, bias_[run]);
      SharedOffset rows[P::kPartM / 16];
#pragma unroll
      for (int i = 0; i < P::kPartM / 16; ++i)
        rows[i] = first_window<P, Patch>(first + i * 16 + lane % 16) + lane / 16 * Patch::kChunkBytes;
#pragma unroll 1
      for (int part = 0; part < Patch::kParts; ++part) {
#pragma unroll
        for (int step = 0; step < Patch::kPartSteps; ++step) {
          const unsigned within = Patch::part(part) + 2 * step * Patch::kChunkBytes;
          warp.multiply(Fragments<Warp, P::kPartM>::load([&](int i) { return rows[i] + within; },
                                                         (part * Patch::kPartSteps + step) * 32 * P::kTileN,
                                                         lane));
        }
      }
      float acc[Warp::kRuns][kRun];
      warp.get(acc);
#pragma unroll
      for (int run = 0; run < Warp::kRuns; ++run)
        give(first + Warp::row(run, lane), Warp::column(run, lane), acc[run]);
    }
  }

 private:
  unsigned thread_;
  float bias_[Warp::kRunsPerRow][kRun];
};

template <class P>
using MmaWindowConv = WindowConv<P, MmaWindowCore<P, WidePatch<P>>>;
template <class P>
using StemWindowConv = WindowConv<P, MmaWindowCore<P, StemCore<P>>>;

}  // namespace kf
