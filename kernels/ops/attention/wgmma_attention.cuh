#pragma once

#include "kernels/ops/attention/warpgroup_attention.cuh"

namespace kf {

// softmax(Q K' * scale + mask) V on Hopper, in persistent CTAs that take tiles of queries. One warp also
// issues the TMA loads, some steps ahead: a producer warp would cost the others registers.
template <class P>
struct WgmmaAttention {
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
    const int ahead = steps_ahead(sizes, rounds);
    if (warp == 0 && elect_one()) {
      prefetch_tensormap(query_);
      prefetch_tensormap(key_);
      prefetch_tensormap(value_);
      Queries::init(4 * P::kWarpgroups);
      Keys::init(4 * P::kWarpgroups);
    }
    __syncthreads();  // The barriers are set up.
    griddep_wait();
    griddep_launch_dependents();
    Position next;
    const auto fetch = [&](unsigned number) {
      if (kSameSteps) next = {number / sizes.steps, number % sizes.steps};
      if (warp == 0 && next.round < rounds) {
        const Tile tile(sizes, block, next.round);
        load(tile, next, number);
        if (!kSameSteps)
          next.advance([&] { return steps_of(tile, Mask(sizes, mask_, tile.batch, tile.head)); });
      }
    };
#pragma unroll 1
    for (int number = 0; number < ahead; ++number) fetch(number);

    unsigned earlier_steps = 0;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; ++round) {
      const Tile tile(sizes, block, round);
      const Mask mask(sizes, mask_, tile.batch, tile.head);
      const int steps = steps_of(tile, mask);
      const Queries queries(0, round);
      WarpgroupAttention<P> rows(tile, mask, warp, lane);
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const Keys keys(0, earlier_steps + step);
        fetch(earlier_steps + step + ahead);
        rows.load_bias(step);
        queries.wait_full();
        keys.wait_full();  // The keys are there.
        rows.start_scores(queries.stage(), keys.stage());
        rows.template await_scores<0>();
        if (step == steps - 1) queries.release(lane);
        rows.exponentiate(step);
        rows.take_weights();
        rows.start_sums(keys.stage() + kChunks * P::kKeyBytes);
        rows.await_sums();
        keys.release(lane);
      }
      earlier_steps += steps;
      rows.store(output_);
    }
  }

 private:
  using Mask = AttentionMask<P>;
  using Tile = QueryTile<P>;
  static constexpr int kChunks = Tile::kChunks;
  // Otherwise steps are counted, since dividing by a number that is no constant is slow.
  static constexpr bool kSameSteps = P::kFixedKeys && !P::kCausal;
  using Queries = TmaPipeline<0, kChunks * P::kQueryBytes, P::kQueryStages, P::kQueryBarriers, 1, 1, true>;
  using Keys =
      TmaPipeline<P::kKeysOffset, 2 * kChunks * P::kKeyBytes, P::kStages, P::kKeyBarriers, 1, 1, true>;

  // The step that is loaded next.
  struct Position {
    unsigned round = 0;
    unsigned step = 0;
    unsigned steps = 0;

    template <class Count>
    KF_DEVICE void advance(Count count_steps) {
      if (step == 0) steps = count_steps();
      if (++step == steps) *this = {round + 1};
    }
  };

  static KF_DEVICE int steps_of(const Tile& tile, const Mask& mask) {
    return P::kCausal ? ceil_div(mask.keys_for(tile.row, Tile::kRows), P::kTileKeys) : tile.sizes.steps;
  }

  // A warp that waited for a stage of queries which it has yet to release would wait for ever, so it loads
  // less far ahead where a run has fewer keys.
  static KF_DEVICE int steps_ahead(const typename P::Sizes& sizes, unsigned rounds) {
    if (P::kFixedKeys || rounds <= P::kQueryStages) return P::kAhead;
    const int fewest = P::kCausal ? min(sizes.steps, ceil_div(Tile::kRows, P::kTileKeys)) : sizes.steps;
    return min(P::kAhead, (P::kQueryStages - 1) * fewest);
  }

  KF_DEVICE void load(const Tile& tile, const Position& position, unsigned number) const {
    if (position.step == 0) {
      Queries(0, position.round).fill_as_warp(kChunks * P::kQueryBytes, [&](TmaDestination destination) {
        tile.load(destination, query_, Tile::kQuery, tile.row);
      });
    }
    Keys(0, number).fill_as_warp(2 * kChunks * P::kKeyBytes, [&](TmaDestination destination) {
      tile.load(destination, key_, Tile::kKey, position.step * P::kTileKeys);
      destination.to += kChunks * P::kKeyBytes;
      tile.load(destination, value_, Tile::kValue, position.step * P::kTileKeys);
    });
  }
};

}  // namespace kf
