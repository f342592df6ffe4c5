#pragma once

#include "kernels/ops/attention/warpgroup_attention.cuh"

namespace kf {

// WgmmaAttention for long sequences without causality. A warpgroup takes one step's softmax while the tensor
// cores do the step before's P V. So keys and values have a pipeline each, and the last warpgroup refills a
// stage as soon as it has released it.
template <class P>
struct OverlappedAttention {
  unsigned thread_;
  const TensorMap* query_;
  const TensorMap* key_;
  const TensorMap* value_;
  const char* mask_;
  char* output_;

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned block) const {
    const unsigned warp = shfl(thread_ / 32, 0);
    const unsigned lane = thread_ % 32;
    const unsigned rounds = Tile::rounds_of(sizes, block);
    if (warp == 0 && elect_one()) {
      prefetch_tensormap(query_);
      prefetch_tensormap(key_);
      prefetch_tensormap(value_);
      Queries::init(4 * P::kWarpgroups);
      Keys::init(4 * P::kWarpgroups);
      Values::init(4 * P::kWarpgroups);
    }
    __syncthreads();  // The barriers are set up.
    griddep_wait();
    griddep_launch_dependents();
    const auto fetch = [&](typename Tile::Part part, unsigned number) {
      if (warp == 4 * (P::kWarpgroups - 1) && number < rounds * (part == Tile::kQuery ? 1 : sizes.steps))
        load(sizes, block, part, number);
    };
#pragma unroll 1
    for (int stage = 0; stage < P::kStages; ++stage) {
      if (stage < P::kQueryStages) fetch(Tile::kQuery, stage);
      fetch(Tile::kKey, stage);
      fetch(Tile::kValue, stage);
    }

#pragma unroll 1
    for (unsigned round = 0; round < rounds; ++round) {
      const Tile tile(sizes, block, round);
      const AttentionMask<P> mask(sizes, mask_, tile.batch, tile.head);
      const Queries queries(0, round);
      const unsigned first = round * sizes.steps;
      WarpgroupAttention<P> rows(tile, mask, warp, lane);
      const auto start_scores = [&](int step) {
        rows.load_bias(step);
        Keys(0, first + step).wait_full();
        rows.start_scores(queries.stage(), Keys(0, first + step).stage());
      };
      const auto take_scores = [&](int step) {
        Keys(0, first + step).release(lane);
        fetch(Tile::kKey, first + step + P::kStages);
        rows.exponentiate(step);
      };
      const auto start_sums = [&](int step) {
        Values(0, first + step).wait_full();
        rows.start_sums(Values(0, first + step).stage());
      };
      const auto finish_sums = [&](int step) {
        rows.await_sums();
        Values(0, first + step).release(lane);
        fetch(Tile::kValue, first + step + P::kStages);
      };
      queries.wait_full();
      start_scores(0);
      rows.template await_scores<0>();
      take_scores(0);
      rows.take_weights();
#pragma unroll 1
      for (int step = 1; step < sizes.steps; ++step) {
        start_scores(step);
        start_sums(step - 1);
        rows.template await_scores<1>();
        take_scores(step);
        finish_sums(step - 1);
        rows.take_weights();
      }
      start_sums(sizes.steps - 1);
      queries.release(lane);
      fetch(Tile::kQuery, round + P::kQueryStages);
      finish_sums(sizes.steps - 1);
      rows.store(output_);
    }
  }

 private:
  using Tile = QueryTile<P>;
  static constexpr int kQueryStage = Tile::kChunks * P::kQueryBytes;
  static constexpr int kKeyStage = Tile::kChunks * P::kKeyBytes;
  using Queries = TmaPipeline<0, kQueryStage, P::kQueryStages, P::kQueryBarriers, 1, 1, true>;
  using Keys = TmaPipeline<P::kKeysOffset, kKeyStage, P::kStages, P::kKeyBarriers, 1, 1, true>;
  using Values = TmaPipeline<P::kKeysOffset + P::kStages * kKeyStage, kKeyStage, P::kStages,
                             P::kKeyBarriers + 16 * P::kStages, 1, 1, true>;

  // `number` counts rounds for queries, and otherwise steps.
  KF_DEVICE void load(const typename P::Sizes& sizes, unsigned block, typename Tile::Part part,
                      unsigned number) const {
    const Tile tile(sizes, block, part == Tile::kQuery ? number : number / sizes.steps);
    const int key = number % sizes.steps * P::kTileKeys;
    const auto from = [&](const TensorMap* map, int first) {
      return [=](TmaDestination destination) { tile.load(destination, map, part, first); };
    };
    if (part == Tile::kQuery) Queries(0, number).fill_as_warp(kQueryStage, from(query_, tile.row));
    if (part == Tile::kKey) Keys(0, number).fill_as_warp(kKeyStage, from(key_, key));
    if (part == Tile::kValue) Values(0, number).fill_as_warp(kKeyStage, from(value_, key));
  }
};

}  // namespace kf
