#pragma once

#include "kernels/ops/attention/warpgroup_attention.cuh"

namespace kf {

// Attention on Hopper for few tiles of queries. A CTA takes one tile of 64, and its warpgroups take the steps
// of keys in turn, each with its own loads and its own softmax. The first then merges the others' sums.
template <class P>
struct SplitAttention {
  unsigned thread_;
  const TensorMap* query_;
  const TensorMap* key_;
  const TensorMap* value_;
  const char* mask_;
  char* output_;

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned block) const {
    const unsigned warp = shfl(thread_ / 32, 0);
    const unsigned lane = thread_ % 32;
    const unsigned split = warp / 4;
    if (warp == 0 && elect_one()) {
      prefetch_tensormap(query_);
      prefetch_tensormap(key_);
      prefetch_tensormap(value_);
      Queries::init(0);
      Keys::init(4);
    }
    __syncthreads();  // The barriers are set up.
    griddep_wait();
    griddep_launch_dependents();
    const Tile tile(sizes, block, 0);
    const auto fetch = [&](unsigned step) {
      if (warp % 4 == 0) load(tile, step);
    };
    // These need not wait for the mask, which can only add steps.
    const unsigned certain =
        P::kCausal ? min(ceil_div(tile.row + 64, P::kTileKeys), sizes.steps) : sizes.steps;
    if (split < certain) fetch(split);
    const Mask mask(sizes, mask_, tile.batch, tile.head);
    WarpgroupAttention<P> rows(tile, mask, warp % 4, lane);
    rows.load_bias(split);
    const unsigned steps = ceil_div(mask.keys_for(tile.row, 64), P::kTileKeys);
#pragma unroll 1
    for (unsigned step = split + (split < certain ? P::kSplits : 0); step < min(steps, P::kStages);
         step += P::kSplits)
      fetch(step);

    const Queries queries(0, 0);
#pragma unroll 1
    for (unsigned step = split; step < steps; step += P::kSplits) {
      const Keys keys(0, step);
      if (P::kSteps > P::kSplits && step > split) rows.load_bias(step);
      queries.wait_full();
      keys.wait_full();  // This warpgroup's keys are there.
      rows.start_scores(queries.stage(), keys.stage());
      rows.template await_scores<0>();
      rows.exponentiate(step);
      rows.take_weights();
      rows.start_sums(keys.stage() + kChunks * P::kKeyBytes);
      rows.await_sums();
      keys.release(lane);
      if (P::kSteps > P::kStages && step + P::kStages < steps) fetch(step + P::kStages);
    }
    merge(rows, split);
    if (split == 0) rows.store(output_);
  }

 private:
  using Mask = AttentionMask<P>;
  using Tile = QueryTile<P>;
  static constexpr int kChunks = Tile::kChunks;
  using Queries = TmaPipeline<0, kChunks * P::kQueryBytes, 1, P::kQueryBarriers, 1, 1, false>;
  // A stage always serves the same warpgroup.
  using Keys = TmaPipeline<P::kKeysOffset, 2 * kChunks * P::kKeyBytes, P::kStages, P::kKeyBarriers, 1, 1,
                           (P::kSteps > P::kStages)>;

  KF_DEVICE void load(const Tile& tile, unsigned step) const {
    if (step == 0) {
      Queries(0, 0).fill_as_warp(kChunks * P::kQueryBytes, [&](TmaDestination destination) {
        tile.load(destination, query_, Tile::kQuery, tile.row);
      });
    }
    Keys(0, step).fill_as_warp(2 * kChunks * P::kKeyBytes, [&](TmaDestination destination) {
      tile.load(destination, key_, Tile::kKey, step * P::kTileKeys);
      destination.to += kChunks * P::kKeyBytes;
      tile.load(destination, value_, Tile::kValue, step * P::kTileKeys);
    });
  }

  // The order of addition is fixed.
  KF_DEVICE void merge(WarpgroupAttention<P>& rows, unsigned split) const {
    const auto place = [&](unsigned of_split) {
      return P::kKeysOffset + (of_split - 1) * P::kPartialBytes + thread_ % 128 * 16;
    };
    __syncthreads();  // The keys and values are no longer read.
    if (split > 0) rows.save_partial(place(split));
    __syncthreads();  // The partial sums are there.
#pragma unroll 1
    for (int other = 1; split == 0 && other < P::kSplits; ++other) rows.add_partial(place(other));
  }
};

}  // namespace kf
