#pragma once

#include "kernels/ops/attention/attention_mask.cuh"

namespace kf {

// For cores in which lane 4g + t holds rows g, g + 8 and so on.
struct RowsInQuads {
  static KF_DEVICE unsigned row(int r, unsigned lane) { return r * 8 + lane / 4; }
  template <class Combine>
  static KF_DEVICE float reduce_row(float value, Combine combine) {
    return warp_reduce<4>(value, combine);
  }
};

// softmax(Q K' * scale + mask) V for a tile of one head's queries, without the scores ever leaving the
// registers.
//
// Tiles of keys and values stream through shared memory. A warp takes P::kWarpRows queries and one slice of
// each tile, and keeps an online softmax. A lane holds one row in eight, and a quarter of their
// scores and outputs: `Core` says which, and does the two GEMMs.
template <class P, class Core>
class Attention {
 public:
  KF_DEVICE Attention(unsigned thread, const char* query, const char* key, const char* value,
                      const char* mask, char* output)
      : thread_(thread), query_(query), key_(key), value_(value), mask_(mask), output_(output) {}
  KF_DEVICE Attention(unsigned thread, const char* all_three, const char* mask, char* output)
      : Attention(thread, all_three, element_at<Element>(all_three, P::kPartStride),
                  element_at<Element>(all_three, 2u * P::kPartStride), mask, output) {}

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned batch, unsigned head, unsigned tile,
                     unsigned warp_row, unsigned slice) const {
    const unsigned keys = head / P::kGroup * sizes.key_head;
    const auto key_row = [&](unsigned row) {
      return keys + start(batch, sizes.key_batch, row, sizes.key_row);
    };
    const auto start_step = [&](int step) {
      const SharedOffset stage = stage_of(step);
      copy_rows<kTileKeys>(key_, sizes.keys, key_row, step * kTileKeys, stage);
      copy_rows<kTileKeys>(value_, sizes.keys, key_row, step * kTileKeys, stage + P::kKeyBytes);
    };
    const auto query_row = [&](unsigned row) {
      return head * sizes.query_head + start(batch, sizes.query_batch, row, sizes.query_row);
    };
    copy_rows<P::kTileRows>(query_, sizes.queries, query_row, tile * P::kTileRows, 0);
    start_step(0);

    const Mask mask(sizes, mask_, batch, head);
    const unsigned first_row = tile * P::kTileRows + warp_row * P::kWarpRows;
    const int steps = ceil_div(mask.keys_for(tile * P::kTileRows, P::kTileRows), kTileKeys);
    const unsigned visible = mask.keys_for(first_row, P::kWarpRows);
    State state;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (P::kStages == 1 && step > 0) {
        __syncthreads();  // The one stage is free.
        start_step(step);
      }
      cp_async_commit();
      cp_async_wait<0>();
      __syncthreads();  // The keys are there.
      if (P::kStages > 1 && step + 1 < steps) start_step(step + 1);
      const unsigned first_key = step * kTileKeys + slice * P::kWarpKeys;
      if (first_key < visible) {
        consume(warp_row * P::kWarpRows * P::kRowBytes, stage_of(step) + slice * P::kWarpKeys * P::kRowBytes,
                first_row, first_key, sizes.keys, mask, state);
      }
    }
    __syncthreads();  // The tiles are no longer read.
    leave(state, slice * P::kTileRows + warp_row * P::kWarpRows);
    __syncthreads();  // Every slice's results are there.
    merge(sizes, batch, head, tile * P::kTileRows);
  }

 private:
  using Element = typename P::Element;
  using Mask = AttentionMask<P>;
  static constexpr int kRows = P::kWarpRows / 8;
  static constexpr int kTileKeys = P::kWarpKeys * P::kSlices;

  struct State {
    float acc[kRows][P::kPaddedDepth / 4] = {};
    float most[kRows];
    float total[kRows] = {};

    KF_DEVICE State() {
#pragma unroll
      for (int r = 0; r < kRows; ++r) most[r] = -infinity();
    }
  };

  static KF_DEVICE SharedOffset stage_of(int step) {
    return P::kKeysOffset + step % P::kStages * 2 * P::kKeyBytes;
  }

  // What scores are measured from. It keeps a row whose scores are all minus infinity so far from becoming
  // NaN.
  static KF_DEVICE float origin(float most) { return most == -infinity() ? 0.0f : most; }

  // Where a token of a sequence starts. A window's tokens lie where its image has them.
  static KF_DEVICE unsigned start(unsigned batch, unsigned batch_stride, unsigned row, unsigned row_stride) {
    if (!P::kWindowed) return batch * batch_stride + row * row_stride;
    constexpr unsigned kAcross = P::kImageWidth / P::kWindowWidth;
    constexpr unsigned kDown = P::kImageHeight / P::kWindowHeight;
    const auto rolled = [](unsigned place, unsigned side) { return place < side ? place : place - side; };
    const unsigned y = rolled(batch / kAcross % kDown * P::kWindowHeight + P::kShiftY + row / P::kWindowWidth,
                              P::kImageHeight);
    const unsigned x =
        rolled(batch % kAcross * P::kWindowWidth + P::kShiftX + row % P::kWindowWidth, P::kImageWidth);
    const unsigned token = (batch / (kAcross * kDown) * P::kImageHeight + y) * P::kImageWidth + x;
    return batch_stride == 1ll * P::kQueries * row_stride
               ? token * row_stride
               : token / P::kQueries * batch_stride + token % P::kQueries * row_stride;
  }

  // What lies beyond the matrix reads as zero.
  template <int Rows, class RowStart>
  KF_DEVICE void copy_rows(const char* matrix, unsigned count, RowStart row_start, unsigned first,
                           SharedOffset to) const {
    constexpr int kBytes = P::kVector * Element::kBytes;
    constexpr int kPieces = P::kPaddedDepth / P::kVector;
    constexpr int kPasses = ceil_div(Rows * kPieces, P::kThreads);
    constexpr int kUnroll = min(kPasses, 16);
#pragma unroll(kUnroll)
    for (int pass = 0; pass < kPasses; ++pass) {
      const unsigned piece = pass * P::kThreads + thread_;
      const unsigned row = piece / kPieces;
      const unsigned column = piece % kPieces * P::kVector;
      const char* from = element_at<Element>(matrix, row_start(first + row) + column);
      const SharedOffset place = to + row * P::kRowBytes + column * Element::kBytes;
      const bool valid = first + row < count && column < P::kDepth;
      const bool wanted = Rows * kPieces % P::kThreads == 0 || row < Rows;
      if (kHasCpAsync && kBytes >= 4) {
        cp_async<kBytes>(place, from, valid, wanted);
      } else if (wanted) {
        store_shared(place, load_or_zero<kBytes>(from, valid));
      }
    }
  }

  KF_DEVICE void consume(SharedOffset queries, SharedOffset keys, unsigned first_row, unsigned first_key,
                         unsigned all_keys, const Mask& mask, State& state) const {
    const unsigned lane = thread_ % 32;
    constexpr int kBiasRows = Mask::kPadding ? 1 : kRows;
    float bias[kBiasRows][P::kWarpKeys / 4] = {};
#pragma unroll
    for (int r = 0; r < (P::kBiased ? kBiasRows : 0); ++r) {
#pragma unroll
      for (int i = 0; i < P::kWarpKeys / 4; i += Core::kKeysInPairs ? 2 : 1) {
        const unsigned row = first_row + Core::row(r, lane);
        const unsigned key = first_key + Core::key(i, lane);
        Core::kKeysInPairs ? mask.pair(row, first_key + Core::key(0, lane), Core::key(i, 0),
                                       mask.has_aligned_pairs(), false, bias[r] + i)
                           : void(bias[r][i] = mask.at(row, key));
      }
    }
    float scores[kRows][P::kWarpKeys / 4] = {};
    Core::score(queries, keys, lane, scores);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float most = state.most[r];
#pragma unroll
      for (int i = 0; i < P::kWarpKeys / 4; ++i) {
        const unsigned key = first_key + Core::key(i, lane);
        float score = P::kBiased ? fmaf(scores[r][i], P::kScale, bias[r % kBiasRows][i])
                                 : scores[r][i] * P::kScaleInBits;
        if (P::kCausal && key > first_row + Core::row(r, lane)) score = mask.future();
        scores[r][i] =
            (P::kFixedKeys && P::kKeys % P::kWarpKeys == 0) || key < all_keys ? score : -infinity();
        most = fmaxf(most, scores[r][i]);
      }
      most = Core::reduce_row(most, Max());
      if (P::kSteps > 1) {
        const float shrink = exp2((state.most[r] - origin(most)) * Mask::kToBits);
        state.total[r] *= shrink;
#pragma unroll
        for (int j = 0; j < P::kPaddedDepth / 4; ++j) state.acc[r][j] *= shrink;
      }
      state.most[r] = most;
#pragma unroll
      for (int i = 0; i < P::kWarpKeys / 4; ++i) {
        scores[r][i] = exp2((scores[r][i] - origin(most)) * Mask::kToBits);
        state.total[r] += scores[r][i];
      }
    }
    Core::weigh(scores, keys + P::kKeyBytes, lane, state.acc);
  }

  KF_DEVICE void leave(const State& state, unsigned first_row) const {
    const unsigned lane = thread_ % 32;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const SharedOffset row = (first_row + Core::row(r, lane)) * P::kResultBytes;
#pragma unroll
      for (int j = 0; j < P::kPaddedDepth / 4; j += 2) {
        store_shared(row + Core::column(j, lane) * 4, from_floats<F32, 2>(state.acc[r] + j));
      }
      const float softmax[2] = {state.most[r], Core::reduce_row(state.total[r], Sum())};
      if (Core::key(0, lane) == 0) store_shared(row + P::kPaddedDepth * 4, from_floats<F32, 2>(softmax));
    }
  }

  KF_DEVICE void merge(const typename P::Sizes& sizes, unsigned batch, unsigned head,
                       unsigned first_row) const {
    constexpr int kWidth = min(P::kVector, 4);
    constexpr int kPieces = P::kDepth / kWidth;
    for (unsigned piece = thread_; piece < P::kTileRows * kPieces; piece += P::kThreads) {
      const unsigned row = piece / kPieces;
      const unsigned column = piece % kPieces * kWidth;
      if (first_row + row >= sizes.queries) break;
      const auto results = [&](int slice) { return (slice * P::kTileRows + row) * P::kResultBytes; };
      float softmax[P::kSlices][2];
      float most = -infinity();
#pragma unroll
      for (int slice = 0; slice < P::kSlices; ++slice) {
        to_floats<F32>(load_shared<8>(results(slice) + P::kPaddedDepth * 4), softmax[slice]);
        most = fmaxf(most, softmax[slice][0]);
      }
      float total = 0.0f;
      float acc[kWidth] = {};
#pragma unroll
      for (int slice = 0; slice < P::kSlices; ++slice) {
        const float weight = exp2((softmax[slice][0] - (P::kBiased ? origin(most) : most)) * Mask::kToBits);
        float part[kWidth];
        to_floats<F32>(load_shared<kWidth * 4>(results(slice) + column * 4), part);
        total += weight * softmax[slice][1];
#pragma unroll
        for (int i = 0; i < kWidth; ++i) acc[i] += weight * part[i];
      }
      const float share = Mask::share(total);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) acc[i] *= share;
      store_global(
          element_at<Element>(
              output_, head * sizes.output_head +
                           start(batch, sizes.output_batch, first_row + row, sizes.output_row) + column),
          from_floats<Element, kWidth>(acc));
    }
  }

  unsigned thread_;
  const char* query_;
  const char* key_;
  const char* value_;
  const char* mask_;
  char* output_;
};

}  // namespace kf
