#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/split_k.cuh"
#include "kernels/gemm/tile_loaders.cuh"

namespace kf {

// The part of a block's tile that a warp or a thread computes. Slices share rows and columns, and split the
// terms.
struct Part {
  unsigned row;
  unsigned column;
  unsigned slice;
};

// One tile of a convolution as an implicit matrix product: pixels by terms, times terms by channels. Tiles of
// both operands stream through a ring of P::kStages slots in shared memory, and `Core` does the arithmetic.
template <class P, class Core>
class TiledGemm {
 public:
  KF_DEVICE TiledGemm(unsigned thread, const char* input, const char* weights, const char* bias,
                      const char* residual, char* output, char* partials, char* arrivals)
      : thread_(thread),
        input_(input),
        weights_(weights),
        out_{bias, residual, output},
        split_{partials, arrivals} {}

  KF_DEVICE void run(unsigned group, unsigned tile_row, unsigned tile_column, unsigned split,
                     unsigned part_row, unsigned part_column, unsigned slice) const {
    const unsigned first_pixel = tile_row * P::kTileRows;
    const unsigned first_channel = tile_column * P::kTileColumns;
    const unsigned panel = group * kTilesAcross + tile_column;
    Loaders loaders{{input_, group, first_pixel, split * (P::kSteps * P::kTileTerms), thread_},
                    {weights_, group, tile_column, split, thread_}};
    Splits::start(split, thread_, kOwned * kRun);
    fill_ring(loaders);

    Core core({part_row, part_column, slice}, thread_);
    const Output<P, kRun> output(out_, group);
#pragma unroll
    for (int run = 0; run < Core::kRunsPerRow; ++run) {
      float values[kRun];
      output.initial(first_channel + core.column(run), split == 0 && slice == 0, values);
      core.set_columns(run, values);
    }
    multiply(loaders, core);

    float sums[kOwned][kRun] = {};
    gather(core, slice, sums);
    const auto site_of = [&](int own) {
      const unsigned run = slice + own * P::kSlices;
      const unsigned pixel = first_pixel + core.row(run);
      const bool owned = Core::kRuns % P::kSlices == 0 || run < Core::kRuns;
      return Site{pixel, first_channel + core.column(run),
                  owned && (P::kPixels % P::kTileRows == 0 || pixel < P::kPixels)};
    };
    if (P::kSplits > 1) {
      const auto is_live = [&](int own) { return site_of(own).live; };
      const unsigned tile = panel * kTilesDown + tile_row;
      if (!Splits::finish(split_, tile, split, thread_, is_live, sums)) return;
    }
    output.store(sums, site_of);
  }

 private:
  using Splits = typename P::template Splits<P>;
  static constexpr int kRun = Core::kRun;
  static constexpr int kOwned = ceil_div(Core::kRuns, P::kSlices);
  static constexpr int kTilesDown = (P::kPixels - 1) / P::kTileRows + 1;
  static constexpr int kTilesAcross = (P::kColumns - 1) / P::kTileColumns + 1;
  static constexpr int kInputBytes = max(P::kTileRows, P::kInputPitch) * P::kTileTerms * P::Element::kBytes;
  static constexpr int kWeightBytes = P::kTileColumns * P::kTileTerms * P::Element::kBytes;
  static constexpr int kSlotBytes = kInputBytes + kWeightBytes;

  struct Loaders {
    Im2colLoader<P> inputs;
    typename P::template WeightLoader<P> weights;

    KF_DEVICE void start(SharedOffset slot, bool wanted) {
      weights.start(slot + kInputBytes, wanted);
      inputs.start(slot, wanted);
      cp_async_commit();
    }

    KF_DEVICE void land(SharedOffset slot, bool wanted) const {
      weights.land(slot + kInputBytes, wanted);
      inputs.land(slot, wanted);
    }
  };

  // Packed weights are constant, so where kernels overlap they arrive while the layer before still runs. They
  // then all belong to the first group of copies.
  static KF_DEVICE void fill_ring(Loaders& loaders) {
    constexpr bool kWeightsFirst = __CUDA_ARCH__ >= 900 && decltype(loaders.weights)::kConstant;
#pragma unroll 1
    for (int stage = 0; stage < (kWeightsFirst ? P::kStages : 0); ++stage)
      loaders.weights.start(stage * kSlotBytes + kInputBytes, true);
    griddep_wait();
    griddep_launch_dependents();
#pragma unroll 1
    for (int stage = 0; stage < P::kStages; ++stage) {
      if (!kWeightsFirst) loaders.weights.start(stage * kSlotBytes + kInputBytes, true);
      loaders.inputs.start(stage * kSlotBytes, true);
      cp_async_commit();
      loaders.land(stage * kSlotBytes, true);
    }
  }

  // One barrier a step does two jobs: the next tile has arrived, and this tile's slot may be refilled.
  static KF_DEVICE void multiply(Loaders& loaders, Core& core) {
    constexpr int kRefills = P::kSteps - P::kStages;
    cp_async_wait<P::kStages - 1>();
    __syncthreads();  // The first tile is there.
    core.enter(0, kInputBytes);
    SharedOffset slot = 0;
    SharedOffset previous = 0;
#pragma unroll(P::kStepUnroll)
    for (int step = 0; step < P::kSteps; ++step) {
      core.consume(slot, slot + kInputBytes);
      if (kRefills > 0) loaders.land(previous, step > 0 && step <= kRefills);
      cp_async_wait<max(P::kStages - 2, 0)>();
      if (P::kSteps > 1) __syncthreads();  // The ring turns.
      previous = slot;
      slot = slot == (P::kStages - 1) * kSlotBytes ? 0 : slot + kSlotBytes;
      core.turn_to(slot, slot + kInputBytes);
      if (kRefills > 0) {
        loaders.start(previous, step < kRefills);
      } else {
        cp_async_commit();
      }
    }
  }

  static KF_DEVICE void gather(const Core& core, unsigned slice, float (&sums)[kOwned][kRun]) {
    float parts[Core::kRuns][kRun];
    core.get(parts);
    if (P::kSlices > 1) {
      sum_slices<P::kSlices, P::kThreads / P::kSlices>(parts, slice, core.position(), sums);
      return;
    }
#pragma unroll
    for (int run = 0; run < kOwned; ++run) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[run][i] = parts[run][i];
    }
  }

  unsigned thread_;
  const char* input_;
  const char* weights_;
  OutputBuffers out_;
  SplitBuffers split_;
};

}  // namespace kf
