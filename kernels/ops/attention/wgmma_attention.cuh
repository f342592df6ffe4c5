#pragma once

#include "kernels/ops/attention/attention_mask.cuh"
#include "kernels/ptx/tma_pipeline.cuh"

namespace kf {

// softmax(Q K' * scale + mask) V on Hopper, in persistent CTAs that take tiles of queries. A warpgroup has 64
// of them and keeps an online softmax. One thread also issues the TMA loads, some steps ahead: a producer
// warp would cost the others registers. A thread holds two rows, 8 apart, and of every 8 columns two of each.
template <class P>
struct WgmmaAttention {
  unsigned thread_;
  const TensorMap* query_;
  const TensorMap* key_;
  const TensorMap* value_;
  const char* mask_;
  char* output_;

  KF_DEVICE void run(unsigned block) const {
    const unsigned warp = shfl(thread_ / 32, 0);
    constexpr unsigned kFullRounds = P::kTiles / P::kBlocks;
    const unsigned rounds = kFullRounds + (Tile::number(block, kFullRounds) < P::kTiles ? 1 : 0);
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
      if (!P::kCausal) next = {number / P::kSteps, number % P::kSteps};
      if (warp == 0 && next.round < rounds) {
        const Tile tile(block, next.round);
        if (elect_one()) load(tile, next, number);
        if (P::kCausal) next.advance([&] { return steps_of(tile, Mask(mask_, tile.batch, tile.head)); });
      }
      syncwarp();
    };
#pragma unroll 1
    for (int number = 0; number < P::kAhead; ++number) fetch(number);

    unsigned earlier_steps = 0;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; ++round) {
      const Tile tile(block, round);
      const Mask mask(mask_, tile.batch, tile.head);
      const int steps = steps_of(tile, mask);
      const unsigned first_row = tile.row + warp * 16;
      const Queries queries(0, round);
      State state;
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const Keys keys(0, earlier_steps + step);
        fetch(earlier_steps + step + P::kAhead);
        float bias[kBiases];
        if (P::kBiased) load_bias(mask, first_row, step * P::kTileKeys, bias);
        queries.wait_full();
        keys.wait_full();  // The keys are there.
        float scores[kScores];
        score(queries.stage() + warp / 4 * 64 * 128, keys.stage(), scores);
        if (step == steps - 1) queries.release(thread_ % 32);
        apply(mask, bias, first_row, step * P::kTileKeys, scores);
        if (step == P::kSteps - 1) drop_absent_keys(scores);
        weigh(scores, keys.stage() + kChunks * P::kKeyBytes, state);
        keys.release(thread_ % 32);
      }
      earlier_steps += steps;
      store(tile, warp, state);
    }
  }

 private:
  using Element = typename P::Element;
  using Mask = AttentionMask<P>;
  static constexpr int kChunks = ceil_div(P::kDepth, 64);
  static constexpr int kRows = 64 * P::kWarpgroups;
  static constexpr int kScores = P::kTileKeys / 2;
  using Queries = TmaPipeline<0, kChunks * P::kQueryBytes, P::kQueryStages, P::kQueryBarriers, 1, 1, true>;
  using Keys =
      TmaPipeline<P::kKeysOffset, 2 * kChunks * P::kKeyBytes, P::kStages, P::kKeyBarriers, 1, 1, true>;
  static constexpr int kBiases = Mask::kPadding ? kScores / 2 : kScores;
  // Scores with a bias have been scaled already.
  static constexpr float kFactor = P::kBiased ? 1.0f : P::kScaleInBits;
  static constexpr float kSign = kFactor < 0 ? -1.0f : 1.0f;

  // Causal tiles are dealt out from the longest down, back and forth, so that the blocks end together.
  struct Tile {
    static constexpr unsigned kTilesDown = ceil_div(P::kQueries, kRows);
    static constexpr unsigned kAllHeads = P::kTiles / kTilesDown;
    static KF_DEVICE unsigned number(unsigned block, unsigned round) {
      return round * P::kBlocks + (P::kCausal && round % 2 == 1 ? P::kBlocks - 1 - block : block);
    }
    KF_DEVICE Tile(unsigned block, unsigned round) {
      const unsigned tile = number(block, round);
      const unsigned of_all = P::kCausal ? tile % kAllHeads : tile / kTilesDown;
      batch = of_all / P::kHeads;
      head = of_all % P::kHeads;
      row = (P::kCausal ? kTilesDown - 1 - tile / kAllHeads : tile % kTilesDown) * kRows;
    }

    int batch;
    int head;
    int row;
  };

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
    return P::kCausal ? ceil_div(mask.keys_for(tile.row, kRows), P::kTileKeys) : P::kSteps;
  }

  struct State {
    float acc[kChunks][32] = {};
    // Scaled, and never minus infinity, so that differences from it are never NaN.
    float most[2] = {-3.40282347e38f, -3.40282347e38f};
    float total[2] = {};
  };

  KF_DEVICE void load(const Tile& tile, const Position& position, unsigned number) const {
    const int step = position.step;
    const auto load_part = [&](TmaDestination destination, const TensorMap* map, int part, int row,
                               int chunk_bytes) {
      const int head = part == 0 ? tile.head * P::kQueryHeadUnits : tile.head / P::kGroup * P::kHeadUnits;
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk, destination.to += chunk_bytes)
        tma_load<false>(destination, map, {{chunk * 64, row, head + part * P::kPartUnits, tile.batch}});
    };
    if (step == 0) {
      Queries(0, position.round).fill(kChunks * P::kQueryBytes, [&](TmaDestination destination) {
        load_part(destination, query_, 0, tile.row, P::kQueryBytes);
      });
    }
    Keys(0, number).fill(2 * kChunks * P::kKeyBytes, [&](TmaDestination destination) {
      load_part(destination, key_, 1, step * P::kTileKeys, P::kKeyBytes);
      destination.to += kChunks * P::kKeyBytes;
      load_part(destination, value_, 2, step * P::kTileKeys, P::kKeyBytes);
    });
  }

  static KF_DEVICE void score(SharedOffset queries, SharedOffset keys, float (&scores)[kScores]) {
    const unsigned long long left = make_smem_descriptor(kSwizzledRows, queries);
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, keys);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < ceil_div(P::kDepth, 16); ++i)
      P::wgmma(scores, left + i / 4 * P::kQueryBytes / 16 + i % 4 * 2,
               right + i / 4 * P::kKeyBytes / 16 + i % 4 * 2, i > 0);
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (int i = 0; i < kScores; ++i) fence_operand(scores[i]);
  }

  KF_DEVICE void load_bias(const Mask& mask, unsigned first_row, unsigned first_key,
                           float (&bias)[kBiases]) const {
    constexpr int kBiasRows = Mask::kPadding ? 1 : 2;
#pragma unroll
    for (int pair = 0; pair < kBiases / 2; ++pair) {
      mask.pair(first_row + pair % kBiasRows * 8 + thread_ % 32 / 4,
                first_key + pair / kBiasRows * 8 + thread_ % 4 * 2, bias + 2 * pair);
    }
  }

  KF_DEVICE void apply(const Mask& mask, const float (&bias)[kBiases], unsigned first_row, unsigned first_key,
                       float (&scores)[kScores]) const {
#pragma unroll
    for (int i = 0; i < (P::kBiased ? kScores : 0); ++i)
      scores[i] = fmaf(scores[i], P::kScale, bias[Mask::kPadding ? i / 4 * 2 + i % 2 : i]);
    if (!P::kCausal || first_key + P::kTileKeys <= first_row) return;
    const int visible = first_row + thread_ % 32 / 4 - first_key - thread_ % 4 * 2;
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      if (i / 4 * 8 + i % 2 - i / 2 % 2 * 8 > visible) scores[i] = kSign * mask.future();
    }
  }

  KF_DEVICE void drop_absent_keys(float (&scores)[kScores]) const {
    constexpr int kPresent = P::kKeys - (P::kSteps - 1) * P::kTileKeys;
#pragma unroll
    for (int i = kPresent / 8 * 4; i < kScores; ++i) {
      if (i / 4 * 8 + thread_ % 4 * 2 + i % 2 >= kPresent) scores[i] = -kSign * infinity();
    }
  }

  static KF_DEVICE void weigh(float (&scores)[kScores], SharedOffset values, State& state) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest[2] = {-infinity(), -infinity()};
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i)
        largest[i % 2] = fmaxf(largest[i % 2], kSign * scores[i / 2 * 4 + row * 2 + i % 2]);
      const float most =
          fmaxf(state.most[row], warp_reduce<4>(fmaxf(largest[0], largest[1]), Max()) * (kSign * kFactor));
      if (P::kSteps > 1) {
        const float shrink = exp2((state.most[row] - most) * Mask::kToBits);
        state.total[row] *= shrink;
#pragma unroll
        for (int i = 0; i < kChunks * 16; ++i) state.acc[i / 16][i % 16 / 2 * 4 + row * 2 + i % 2] *= shrink;
      }
      state.most[row] = most;
    }
    Bits<16> weights[kScores / 8];
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = exp2(fmaf(scores[i], kFactor, -state.most[i / 2 % 2]) * Mask::kToBits);
      state.total[i / 2 % 2] += scores[i];
      if (i % 2 == 1) weights[i / 8].word[i % 8 / 2] = Element::pack(scores[i - 1], scores[i]);
    }
    const auto fence_operands = [&] {
#pragma unroll
      for (int i = 0; i < kChunks * 32; ++i) fence_operand(state.acc[i / 32][i % 32]);
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i) fence_operand(weights[i / 4].word[i % 4]);
    };
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, values);
    fence_operands();
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kScores / 8 * kChunks; ++i) {
      wgmma_rs(Element(), state.acc[i % kChunks], weights[i / kChunks],
               right + (i % kChunks * P::kKeyBytes + i / kChunks * 16 * 128) / 16);
    }
    wgmma_commit();
    wgmma_wait<0>();
    fence_operands();
  }

  // A warp turns its 16 rows through shared memory, so as to store whole lines.
  KF_DEVICE void store(Tile tile, unsigned warp, const State& state) const {
    const unsigned lane = thread_ % 32;
    const auto place = [&](unsigned row, unsigned piece) {
      return P::kResultsOffset + (warp * 16 + row) * 128 + (piece ^ row % 8) * 16;
    };
    const float share[2] = {Mask::share(warp_reduce<4>(state.total[0], Sum())),
                            Mask::share(warp_reduce<4>(state.total[1], Sum()))};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const float* acc = state.acc[chunk] + 2 * i;
        store_shared(place(i % 2 * 8 + lane / 4, i / 2) + lane % 4 * 4,
                     Bits<4>{{Element::pack(acc[0] * share[i % 2], acc[1] * share[i % 2])}});
      }
      syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned row = tile.row + warp * 16 + i * 4 + lane / 8;
        const unsigned column = chunk * 64 + lane % 8 * 8;
        const unsigned index = 1u * tile.batch * P::kOutBatchStride + 1u * tile.head * P::kOutHeadStride +
                               row * P::kOutRowStride + column;
        const Bits<16> piece = load_shared<16>(place(i * 4 + lane / 8, lane % 8));
        if (row < P::kQueries && column < P::kDepth) store_global(element_at<Element>(output_, index), piece);
      }
      syncwarp();
    }
  }
};

}  // namespace kf
