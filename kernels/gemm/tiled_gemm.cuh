#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/row_norm.cuh"
#include "kernels/gemm/split_k.cuh"
#include "kernels/gemm/tile_loaders.cuh"

namespace kf {

// The part of a block's tile that a warp or a thread computes. Slices share rows and columns, and divide K.
struct Part {
  unsigned row;
  unsigned column;
  unsigned slice;
};

// One tile of a GEMM. Tiles of both operands stream through a cp.async pipeline of P::kStages stages in
// shared memory, and `Core` does the arithmetic.
template <class P, class Core>
struct TiledGemm {
  unsigned thread_;
  const char* a_;
  const char* b_;
  OutputBuffers out_;
  SplitBuffers split_;
  FusedBuffers fused_;

  KF_DEVICE void run(typename P::Sizes sizes, unsigned batch, unsigned tile_m, unsigned tile_n,
                     unsigned split, unsigned part_m, unsigned part_n, unsigned slice) const {
    const unsigned rows = sizes.rows;
    const unsigned first_m = tile_m * P::kTileM;
    const unsigned first_n = tile_n * P::kTileN;
    const unsigned panel = batch * kTilesN + tile_n;
    Loaders loaders{{a_, fused_, batch, first_m, rows, split * (P::kSteps * P::kTileK), thread_},
                    {b_, batch, tile_n, split, thread_}};
    P::SplitK::template start<P>(split, thread_, kOwned * kRun);
    const Results output(out_, batch, fused_, first_m, rows, thread_);
    fill_pipeline(loaders);

    Core core({part_m, part_n, slice}, thread_);
#pragma unroll
    for (int run = 0; run < Core::kRunsPerRow; ++run) {
      float values[kRun];
      output.initial(first_n + core.column(run), !P::kRowNorm && split == 0 && slice == 0, values);
      core.set_columns(run, values);
    }
    Norm norm(thread_);
    main_loop(loaders, core, norm);

    float acc[kOwned][kRun] = {};
    gather(core, slice, acc);
    const auto site_of = [&](int own) {
      const unsigned run = slice + own * P::kSlices;
      const unsigned row = first_m + core.row(run);
      const bool owned = Core::kRuns % P::kSlices == 0 || run < Core::kRuns;
      return Site{row, first_n + core.column(run), owned && (P::kTilesFitM || row < rows)};
    };
    if (P::kSplits > 1) {
      const auto is_live = [&](int own) { return site_of(own).live; };
      const unsigned tile = panel * kTilesM + tile_m;
      if (!P::SplitK::template finish<P>(split_, tile, split, thread_, is_live, acc)) return;
    }
    if (P::kRowNorm) normalize(norm, output, site_of, acc);
    output.store(acc, site_of);
  }

 private:
  static constexpr int kRun = Core::kRun;
  static constexpr int kOwned = ceil_div(Core::kRuns, P::kSlices);
  static constexpr int kTilesM = (P::kM - 1) / P::kTileM + 1;
  static constexpr int kTilesN = (P::kN - 1) / P::kTileN + 1;
  static constexpr int kStageBytes = P::kTileBytesA + P::kTileBytesB;
  static constexpr int kRowBytes = P::kTileK * P::ElementA::kBytes;
  using Norm = RowNorm<P, P::kThreads, kRowBytes>;

  using Stored = Output<P, kRun, P::kSlices == 1 ? Core::kRunsPerRow : 0>;
  struct StoredResults : Stored {
    KF_DEVICE StoredResults(OutputBuffers buffers, unsigned batch, FusedBuffers, unsigned, unsigned, unsigned)
        : Stored(buffers, batch) {}
  };
  using Results = decltype(consumer_of<P, StoredResults>(0));

  struct Loaders {
    LoaderA<P, typename P::template MatrixA<P>> a;
    typename P::template LoaderB<P> b;

    KF_DEVICE void start(SharedOffset stage, bool wanted) {
      b.start(stage + P::kTileBytesA, wanted);
      a.start(stage, wanted);
      cp_async_commit();
    }

    KF_DEVICE void land(SharedOffset stage, bool wanted) const {
      b.land(stage + P::kTileBytesA, wanted);
      a.land(stage, wanted);
    }
  };

  // A packed B is constant, so under programmatic dependent launch it arrives while the layer before still
  // runs. Its first tiles then all belong to the first cp.async group.
  static KF_DEVICE void fill_pipeline(Loaders& loaders) {
    constexpr bool kBFirst = __CUDA_ARCH__ >= 900 && P::kAsyncCopies && decltype(loaders.b)::kConstant;
#pragma unroll 1
    for (int stage = 0; stage < (kBFirst ? P::kStages : 0); ++stage)
      loaders.b.start(stage * kStageBytes + P::kTileBytesA, true);
    griddep_wait();
    griddep_launch_dependents();
#pragma unroll 1
    for (int stage = 0; stage < P::kStages; ++stage) {
      if (!kBFirst) loaders.b.start(stage * kStageBytes + P::kTileBytesA, true);
      loaders.a.start(stage * kStageBytes, true);
      cp_async_commit();
      loaders.land(stage * kStageBytes, true);
    }
  }

  // One barrier a step does two jobs: the next tile has arrived, and this tile's stage may be refilled.
  static KF_DEVICE void main_loop(Loaders& loaders, Core& core, Norm& norm) {
    constexpr int kRefills = P::kSteps - P::kStages;
    cp_async_wait<P::kStages - 1>();
    __syncthreads();  // The first tile is there.
    core.load_first(0, P::kTileBytesA);
    SharedOffset stage = 0;
    SharedOffset previous = 0;
    const auto take = [&](int step) {
      core.multiply_tile(stage, stage + P::kTileBytesA);
      if (P::kRowNorm)
        norm.add(
            [&](unsigned row, unsigned byte) { return stage + SwizzledTile<kRowBytes>::offset(row, byte); });
      // Of two stages, the previous one needs no register.
      if (P::kStages == 2) previous = kStageBytes - stage;
      if (kRefills > 0) loaders.land(previous, step > 0 && step <= kRefills);
      cp_async_wait<max(P::kStages - 2, 0)>();
      if (P::kSteps > 1) __syncthreads();  // The pipeline advances.
      previous = stage;
      stage = P::kStages == 2                           ? kStageBytes - stage
              : stage == (P::kStages - 1) * kStageBytes ? 0
                                                        : stage + kStageBytes;
      core.finish_tile(stage, stage + P::kTileBytesA);
      if (kRefills > 0) {
        loaders.start(previous, step < kRefills);
      } else {
        cp_async_commit();
      }
    };
    // A core whose sums are narrow widens them after each span of steps. The others have one span.
#pragma unroll 1
    for (int first = 0; first < P::kSteps; first += P::kSpanSteps) {
      const int end =
          P::kSteps % P::kSpanSteps == 0 ? first + P::kSpanSteps : min(first + P::kSpanSteps, P::kSteps);
#pragma unroll(P::kStepUnroll)
      for (int step = first; step < end; ++step) take(step);
      core.finish_span();
    }
  }

  template <class SiteOf>
  static KF_DEVICE void normalize(const Norm& norm, const Results& output, SiteOf site_of,
                                  float (&acc)[kOwned][kRun]) {
    float bias[kOwned][kRun];
#pragma unroll
    for (int own = 0; own < kOwned; ++own) output.initial(site_of(own).column, site_of(own).live, bias[own]);
    norm.publish(P::kRowFactors);
    __syncthreads();  // The factors are there.
#pragma unroll
    for (int own = 0; own < kOwned; ++own) {
      float factor;
      to_floats<F32>(load_shared<4>(P::kRowFactors + site_of(own).row % P::kTileM * 4), &factor);
#pragma unroll
      for (int i = 0; i < kRun; ++i) acc[own][i] = fmaf(acc[own][i], factor, bias[own][i]);
    }
  }

  static KF_DEVICE void gather(const Core& core, unsigned slice, float (&acc)[kOwned][kRun]) {
    float parts[Core::kRuns][kRun];
    core.get(parts);
    if (P::kSlices > 1) {
      reduce_sliced_k<P::kIntegerSums, P::kSlices, P::kThreads / P::kSlices>(parts, slice, core.position(),
                                                                             acc);
      return;
    }
#pragma unroll
    for (int run = 0; run < kOwned; ++run) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) acc[run][i] = parts[run][i];
    }
  }
};

}  // namespace kf
