#pragma once

#include "kernels/ops/attention/attention_mask.cuh"
#include "kernels/ptx/tma_pipeline.cuh"

namespace kf {

// The queries that a persistent CTA takes in one round. Causal tiles are dealt out from the longest down,
// back and forth, so that the CTAs end together.
template <class P>
struct QueryTile {
  static constexpr int kRows = 64 * P::kWarpgroups;
  // Of 64 elements of the depth.
  static constexpr int kChunks = ceil_div(P::kDepth, 64);
  enum Part { kQuery, kKey, kValue };

  using Sizes = typename P::Sizes;

  static KF_DEVICE unsigned rounds_of(const Sizes& sizes, unsigned block) {
    const unsigned full_rounds = sizes.tiles / P::kBlocks;
    return full_rounds + (number(block, full_rounds) < sizes.tiles ? 1 : 0);
  }

  KF_DEVICE QueryTile(const Sizes& all_sizes, unsigned block, unsigned round) : sizes(all_sizes) {
    const unsigned tiles_down = sizes.tiles_down;
    const unsigned all_heads = sizes.all_heads;
    const unsigned tile = number(block, round);
    const unsigned of_all = P::kCausal ? tile % all_heads : tile / tiles_down;
    batch = of_all / P::kHeads;
    head = of_all % P::kHeads;
    row = (P::kCausal ? tiles_down - 1 - tile / all_heads : tile % tiles_down) * kRows;
  }

  // Starts the TMA loads of its head's rows from `first` on.
  KF_DEVICE void load(TmaDestination destination, const TensorMap* map, Part part, int first) const {
    const int units = part == kQuery ? head * P::kQueryHeadUnits : head / P::kGroup * P::kHeadUnits;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      tma_load<false>(destination, map, {{chunk * 64, first, units + part * P::kPartUnits, batch}});
      destination.to += part == kQuery ? P::kQueryBytes : P::kKeyBytes;
    }
  }

  const Sizes& sizes;
  int batch;
  int head;
  int row;

 private:
  static KF_DEVICE unsigned number(unsigned block, unsigned round) {
    return round * P::kBlocks + (P::kCausal && round % 2 == 1 ? P::kBlocks - 1 - block : block);
  }
};

// A warpgroup's online softmax over 64 queries of a tile. A thread holds two rows, 8 apart, and of every 8
// columns two of each.
template <class P>
class WarpgroupAttention {
 public:
  using Mask = AttentionMask<P>;

  KF_DEVICE WarpgroupAttention(const QueryTile<P>& tile, const Mask& mask, unsigned warp, unsigned lane)
      : tile_(tile), mask_(mask), warp_(warp), lane_(lane), first_row_(tile.row + warp * 16) {}

  KF_DEVICE void load_bias(int step) {
    // One branch for all, so that the loads are in flight together.
    if (!mask_.has_all(step * P::kTileKeys, P::kTileKeys))
      return load_pairs(step, P::kFixedKeys && mask_.has_aligned_pairs(), false);
    mask_.has_aligned_pairs() ? load_pairs(step, true, true) : load_pairs(step, false, true);
  }

  // Starts Q K' as one wgmma group.
  KF_DEVICE void start_scores(SharedOffset queries, SharedOffset keys) {
    const unsigned long long left = make_smem_descriptor(kSwizzledRows, queries + warp_ / 4 * 64 * 128);
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, keys);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < ceil_div(P::kDepth, 16); ++i)
      P::wgmma(scores_, left + i / 4 * P::kQueryBytes / 16 + i % 4 * 2,
               right + i / 4 * P::kKeyBytes / 16 + i % 4 * 2, i > 0);
    wgmma_commit();
  }

  // `Later` groups may still run.
  template <int Later>
  KF_DEVICE void await_scores() {
    wgmma_wait<Later>();
#pragma unroll
    for (int i = 0; i < kScores; ++i) fence_operand(scores_[i]);
  }

  // Masks the scores and takes their exponentials. It touches nothing that P V uses.
  KF_DEVICE void exponentiate(int step) {
    apply_mask(step * P::kTileKeys);
    if (step == tile_.sizes.steps - 1) drop_absent_keys();
    raise_offsets();
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores_[i] = exp2(fmaf(scores_[i], kFactor, -offset_[i / 2 % 2]) * Mask::kToBits);
      total_[i / 2 % 2] += scores_[i];
    }
  }

  // Makes those the next P.
  KF_DEVICE void take_weights() {
    if (P::kSteps > 1 && is_raised_) {
#pragma unroll
      for (int i = 0; i < kChunks * 32; ++i) acc_[i / 32][i % 32] *= shrink_[i / 2 % 2];
    }
#pragma unroll
    for (int i = 0; i < kScores / 2; ++i)
      weights_[i / 4].word[i % 4] = Element::pack(scores_[2 * i], scores_[2 * i + 1]);
    fence_sums();
  }

  // Starts P V as one wgmma group.
  KF_DEVICE void start_sums(SharedOffset values) {
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, values);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kScores / 8 * kChunks; ++i) {
      wgmma_rs(Element(), acc_[i % kChunks], weights_[i / kChunks],
               right + (i % kChunks * P::kKeyBytes + i / kChunks * 16 * 128) / 16);
    }
    wgmma_commit();
  }

  KF_DEVICE void await_sums() {
    wgmma_wait<0>();
    fence_sums();
  }

  // For the same thread of a warpgroup that has the same queries and other keys. Its vectors lie 2 KiB apart.
  KF_DEVICE void save_partial(SharedOffset place) const {
    const float scales[4] = {offset_[0], offset_[1], total_[0], total_[1]};
    store_shared(place, from_floats<F32, 4>(scales));
#pragma unroll
    for (int i = 0; i < kChunks * 8; ++i)
      store_shared(place + (i + 1) * 2048, from_floats<F32, 4>(acc_[i / 8] + i % 8 * 4));
  }

  KF_DEVICE void add_partial(SharedOffset place) {
    float other[4];
    to_floats<F32>(load_shared<16>(place), other);
    float weight[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float offset = fmaxf(offset_[row], other[row]);
      shrink_[row] = exp2((offset_[row] - offset) * Mask::kToBits);
      weight[row] = exp2((other[row] - offset) * Mask::kToBits);
      total_[row] = total_[row] * shrink_[row] + other[2 + row] * weight[row];
      offset_[row] = offset;
    }
#pragma unroll
    for (int i = 0; i < kChunks * 8; ++i) {
      to_floats<F32>(load_shared<16>(place + (i + 1) * 2048), other);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float& sum = acc_[i / 8][i % 8 * 4 + j];
        sum = sum * shrink_[j / 2] + other[j] * weight[j / 2];
      }
    }
  }

  // A warp turns its 16 rows through shared memory, so as to store whole lines.
  KF_DEVICE void store(char* output) const {
    const auto& sizes = tile_.sizes;
    const auto place = [&](unsigned row, unsigned piece) {
      return P::kResultsOffset + (warp_ * 16 + row) * 128 + (piece ^ row % 8) * 16;
    };
    const float share[2] = {Mask::share(warp_reduce<4>(total_[0], Sum())),
                            Mask::share(warp_reduce<4>(total_[1], Sum()))};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const float* acc = acc_[chunk] + 2 * i;
        store_shared(place(i % 2 * 8 + lane_ / 4, i / 2) + lane_ % 4 * 4,
                     Bits<4>{{Element::pack(acc[0] * share[i % 2], acc[1] * share[i % 2])}});
      }
      syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned row = first_row_ + i * 4 + lane_ / 8;
        const unsigned column = chunk * 64 + lane_ % 8 * 8;
        const unsigned index = 1u * tile_.batch * sizes.output_batch + 1u * tile_.head * sizes.output_head +
                               row * sizes.output_row + column;
        const Bits<16> piece = load_shared<16>(place(i * 4 + lane_ / 8, lane_ % 8));
        if (row < sizes.queries && column < P::kDepth)
          store_global(element_at<Element>(output, index), piece);
      }
      syncwarp();
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kChunks = QueryTile<P>::kChunks;
  static constexpr int kScores = P::kTileKeys / 2;
  static constexpr int kBiases = Mask::kPadding ? kScores / 2 : kScores;
  // Scores with a bias have been scaled already.
  static constexpr float kFactor = P::kBiased ? 1.0f : P::kScaleInBits;
  static constexpr float kSign = kFactor < 0 ? -1.0f : 1.0f;

  KF_DEVICE void load_pairs(int step, bool aligned, bool present) {
    constexpr int kBiasRows = Mask::kPadding ? 1 : 2;
#pragma unroll
    for (int pair = 0; pair < (P::kBiased ? kBiases / 2 : 0); ++pair) {
      mask_.pair(first_row_ + pair % kBiasRows * 8 + lane_ / 4, step * P::kTileKeys + lane_ % 4 * 2,
                 pair / kBiasRows * 8, aligned, present, bias_ + 2 * pair);
    }
  }

  KF_DEVICE void apply_mask(unsigned first_key) {
#pragma unroll
    for (int i = 0; i < (P::kBiased ? kScores : 0); ++i)
      scores_[i] = fmaf(scores_[i], P::kScale, bias_[Mask::kPadding ? i / 4 * 2 + i % 2 : i]);
    if (!P::kCausal || first_key + P::kTileKeys <= first_row_) return;
    const int visible = first_row_ + lane_ / 4 - first_key - lane_ % 4 * 2;
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      if (i / 4 * 8 + i % 2 - i / 2 % 2 * 8 > visible) scores_[i] = kSign * mask_.future();
    }
  }

  KF_DEVICE void drop_absent_keys() {
    const int present = tile_.sizes.keys - (tile_.sizes.steps - 1) * P::kTileKeys;
    constexpr int kAlwaysPresent = P::kFixedKeys ? P::kKeys - (P::kSteps - 1) * P::kTileKeys : 0;
    if (present == P::kTileKeys) return;
#pragma unroll
    for (int i = kAlwaysPresent / 8 * 4; i < kScores; ++i) {
      if (i / 4 * 8 + lane_ % 4 * 2 + i % 2 >= present) scores_[i] = -kSign * infinity();
    }
  }

  // A row's offset follows its maximum only once a weight would pass 2^8, so most steps rescale nothing.
  KF_DEVICE void raise_offsets() {
    constexpr float kHeadroom = 8 / Mask::kToBits;
    float most[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest[2] = {-infinity(), -infinity()};
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i)
        largest[i % 2] = fmaxf(largest[i % 2], kSign * scores_[i / 2 * 4 + row * 2 + i % 2]);
      most[row] = fmaxf(largest[0], largest[1]) * (kSign * kFactor);
    }
    is_raised_ =
        P::kSteps == 1 || ballot(most[0] - offset_[0] > kHeadroom || most[1] - offset_[1] > kHeadroom) != 0;
    if (!is_raised_) return;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float offset = fmaxf(offset_[row], warp_reduce<4>(most[row], Max()));
      shrink_[row] = exp2((offset_[row] - offset) * Mask::kToBits);
      if (P::kSteps > 1) total_[row] *= shrink_[row];
      offset_[row] = offset;
    }
  }

  KF_DEVICE void fence_sums() {
#pragma unroll
    for (int i = 0; i < kChunks * 32; ++i) fence_operand(acc_[i / 32][i % 32]);
#pragma unroll
    for (int i = 0; i < kScores / 2; ++i) fence_operand(weights_[i / 4].word[i % 4]);
  }

  const QueryTile<P>& tile_;
  const Mask& mask_;
  unsigned warp_;
  unsigned lane_;
  unsigned first_row_;
  float bias_[kBiases];
  float scores_[kScores];
  Bits<16> weights_[kScores / 8];
  float acc_[kChunks][32] = {};
  // Scaled, and never minus infinity, so that differences from it are never NaN.
  float offset_[2] = {-3.40282347e38f, -3.40282347e38f};
  float total_[2] = {};
  bool is_raised_;
  float shrink_[2];
};

}  // namespace kf
