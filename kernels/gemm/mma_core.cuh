#pragma once

#include "kernels/gemm/tiled_gemm.cuh"
#include "kernels/gemm/warp_mma.cuh"

namespace kf {

// TiledGemm's arithmetic on tensor cores. A warp loads each step's fragments while it multiplies the step
// before, across tiles too.
template <class P>
class MmaCore {
  using Warp = WarpMma<P, P::kPartRows, P::kPartColumns>;

 public:
  static constexpr int kRun = Warp::kRun;
  static constexpr int kRunsPerRow = Warp::kRunsPerRow;
  static constexpr int kRuns = Warp::kRuns;

  KF_DEVICE MmaCore(Part part, unsigned thread) : part_(part), lane_(thread % 32) {}

  // This thread's place among those of its slice.
  KF_DEVICE unsigned position() const {
    return (part_.row * (P::kTileColumns / P::kPartColumns) + part_.column) * 32 + lane_;
  }
  KF_DEVICE unsigned row(unsigned run) const { return part_.row * P::kPartRows + Warp::row(run, lane_); }
  KF_DEVICE unsigned column(unsigned run) const {
    return part_.column * P::kPartColumns + Warp::column(run, lane_);
  }

  KF_DEVICE void set_columns(int run, const float (&values)[kRun]) { warp_.set_columns(run, values); }
  KF_DEVICE void get(float (&runs)[kRuns][kRun]) const { warp_.get(runs); }

  KF_DEVICE void enter(SharedOffset inputs, SharedOffset weights) { loaded_ = load(inputs, weights, 0); }

  KF_DEVICE void consume(SharedOffset inputs, SharedOffset weights) {
#pragma unroll
    for (int step = 1; step < kDepth; ++step) advance(inputs, weights, step);
  }

  KF_DEVICE void turn_to(SharedOffset inputs, SharedOffset weights) { advance(inputs, weights, 0); }

 private:
  static constexpr int kRowBytes = P::kTileTerms * P::Element::kBytes;
  static constexpr int kDepth = kRowBytes / 32 / P::kSlices;

  KF_DEVICE typename Warp::Fragments load(SharedOffset inputs, SharedOffset weights, int step) const {
    const unsigned depth = part_.slice * kDepth + step;
    const SharedOffset first =
        SwizzledTile<kRowBytes>::offset(part_.row * P::kPartRows + lane_ % 16, depth * 32 + lane_ / 16 * 16);
    return Warp::load([&](int i) { return inputs + first + i * 16 * kRowBytes; },
                      weights + (depth * P::kTileColumns + part_.column * P::kPartColumns) * 32, lane_);
  }

  KF_DEVICE void advance(SharedOffset inputs, SharedOffset weights, int step) {
    const typename Warp::Fragments next = load(inputs, weights, step);
    warp_.multiply(loaded_);
    loaded_ = next;
  }

  Part part_;
  unsigned lane_;
  Warp warp_;
  typename Warp::Fragments loaded_;
};

template <class P>
using MmaGemm = TiledGemm<P, MmaCore<P>>;

}  // namespace kf
