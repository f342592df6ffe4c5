#pragma once

#include "kernels/gemm/tiled_gemm.cuh"
#include "kernels/gemm/warp_mma.cuh"

namespace kf {

// TiledGemm's arithmetic on mma.sync. A warp loads each step's fragments while it multiplies the step
// before, across tiles too.
template <class P>
class MmaCore {
  using Warp = typename P::template Warp<P, P::kPartM, P::kPartN>;
  using Operands = Fragments<Warp, P::kPartM>;

 public:
  static constexpr int kRun = Warp::kRun;
  static constexpr int kRunsPerRow = Warp::kRunsPerRow;
  static constexpr int kRuns = Warp::kRuns;

  KF_DEVICE MmaCore(Part part, unsigned thread) : part_(part), lane_(thread % 32) {}

  // This thread's place among those of its slice.
  KF_DEVICE unsigned position() const {
    return (part_.row * (P::kTileN / P::kPartN) + part_.column) * 32 + lane_;
  }
  KF_DEVICE unsigned row(unsigned run) const { return part_.row * P::kPartM + Warp::row(run, lane_); }
  KF_DEVICE unsigned column(unsigned run) const {
    return part_.column * P::kPartN + Warp::column(run, lane_);
  }

  KF_DEVICE void set_columns(int run, const float (&values)[kRun]) { warp_.set_columns(run, values); }
  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const { warp_.get(runs); }

  KF_DEVICE void load_first(SharedOffset tile_a, SharedOffset tile_b) { loaded_ = load(tile_a, tile_b, 0); }

  KF_DEVICE void multiply_tile(SharedOffset tile_a, SharedOffset tile_b) {
#pragma unroll
    for (int step = 1; step < kDepth; ++step) advance(tile_a, tile_b, step);
  }

  KF_DEVICE void finish_tile(SharedOffset tile_a, SharedOffset tile_b) { advance(tile_a, tile_b, 0); }
  KF_DEVICE void finish_span() {}

 private:
  static constexpr int kRowBytes = P::kTileK * P::ElementA::kBytes;
  static constexpr int kDepth = kRowBytes / Warp::kStepBytes / P::kSlices;

  KF_DEVICE Operands load(SharedOffset tile_a, SharedOffset tile_b, int step) const {
    const unsigned depth = part_.slice * kDepth + step;
    const SharedOffset first =
        SwizzledTile<kRowBytes>::offset(part_.row * P::kPartM + Warp::row_of_a(lane_),
                                        depth * Warp::kStepBytes + Warp::chunk_of_a(lane_) * 16);
    return Operands::load([&](int i) { return tile_a + first + i * 16 * kRowBytes; },
                          tile_b + (depth * P::kTileN + part_.column * P::kPartN) * Warp::kStepBytes, lane_);
  }

  KF_DEVICE void advance(SharedOffset tile_a, SharedOffset tile_b, int step) {
    const Operands next = load(tile_a, tile_b, step);
    warp_.multiply(loaded_);
    loaded_ = next;
  }

  Part part_;
  unsigned lane_;
  Warp warp_;
  Operands loaded_;
};

template <class P>
using MmaGemm = TiledGemm<P, MmaCore<P>>;

}  // namespace kf
