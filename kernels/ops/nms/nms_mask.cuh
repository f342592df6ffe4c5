#pragma once

#include "kernels/ops/nms/nms_boxes.cuh"

// Suppression through a mask of all overlapping pairs. Bit b of mask[word][rank] says that the box of rank
// 32 * word + b comes before that of `rank`, and overlaps it.

namespace kf {

template <class P>
KF_DEVICE unsigned mask_index(unsigned list, unsigned word, unsigned rank) {
  return (list * ceil_div(P::kBoxes, 32) + word) * P::kBoxes + rank;
}

template <class P>
struct NmsPairs {
  unsigned thread_;
  RankedBoxes<P> ranked_;
  const char* state_;
  float threshold_;
  char* mask_;

  KF_DEVICE void run(unsigned list, unsigned tile, unsigned word_tile) const {
    const unsigned live = load_word(state_, list * kStateWords + kLiveBoxes);
    const unsigned first = word_tile * kColumns;
    if (tile * P::kThreads >= live || first >= (tile + 1) * P::kThreads) return;
    const unsigned rank = tile * P::kThreads + thread_;
    const Box mine = ranked_.box(list, rank, rank < live);
    for (unsigned i = thread_; i < kColumns; i += P::kThreads)
      store_shared(i * 16, ranked_.box(list, first + i, first + i < live).bits());
    __syncthreads();  // The earlier boxes are there.
    for (unsigned column = 0; column < kColumns && first + column <= rank && rank < live; column += 32) {
      const auto earlier = [&](unsigned bit) { return Box::from_bits(load_shared<16>((column + bit) * 16)); };
      // Few pairs touch, and only those are worth a division.
      unsigned touching = 0;
#pragma unroll
      for (unsigned bit = 0; bit < 32; ++bit) touching |= mine.touches(earlier(bit)) ? 1u << bit : 0;
      if (rank - first - column < 32) touching &= lanes_below(rank);
      unsigned word = 0;
      for (; touching != 0; touching &= touching - 1) {
        const unsigned bit = __ffs(touching) - 1;
        word |= mine.overlaps(earlier(bit), threshold_) ? 1u << bit : 0;
      }
      store_word(mask_, mask_index<P>(list, (first + column) / 32, rank), word);
    }
  }

 private:
  static constexpr int kColumns = P::kWords * 32;
};

// One block takes a list, a tile at a time. Within a tile, every thread decides at once from the others' last
// decisions, until none changes. Each round settles at least one more box, and a few usually settle all.
template <class P>
class NmsMask {
 public:
  KF_DEVICE NmsMask(unsigned thread, const char* mask, const char* order, const char* state, int most,
                    char* selected, char* counts)
      : thread_(thread),
        mask_(mask),
        order_(order),
        state_(state),
        most_(most_to_keep(most, P::kCapacity)),
        selected_(selected),
        counts_(counts) {}

  KF_DEVICE void run(unsigned list) const {
    const unsigned live = load_word(state_, list * kStateWords + kLiveBoxes);
    unsigned count = 0;
    for (unsigned first = 0; first < live && count < most_; first += P::kThreads) {
      const unsigned rank = first + thread_;
      const bool exists = rank < live;
      const unsigned index = exists ? load_word(order_, list * P::kBoxes + rank) : 0;
      unsigned near[kWarps];
#pragma unroll
      for (unsigned w = 0; w < kWarps; ++w)
        near[w] = word_at(list, first / 32 + w, rank, exists && w <= thread_ / 32);
      unsigned hit = exists ? 0 : 1;
#pragma unroll 16
      for (unsigned w = 0; w < first / 32; ++w) {
        const unsigned kept = kept_word(w);
        hit |= word_at(list, w, rank, exists && kept != 0) & kept;
      }
      const bool keep = settle(near, hit == 0, first / 32);
      unsigned before = count + __popc(ballot(keep) & lanes_below(thread_));
#pragma unroll
      for (unsigned w = 0; w < kWarps; ++w) {
        const unsigned kept = __popc(kept_word(first / 32 + w));
        before += w < thread_ / 32 ? kept : 0;
        count += kept;
      }
      if (keep && before < most_) store_word(selected_, list * P::kCapacity + before, index);
    }
    if (thread_ == 0) store_word(counts_, list, count < most_ ? count : most_);
  }

 private:
  static constexpr unsigned kWarps = P::kThreads / 32;

  static KF_DEVICE unsigned kept_word(unsigned word) { return load_shared<4>(word * 4).word[0]; }

  KF_DEVICE unsigned word_at(unsigned list, unsigned word, unsigned rank, bool wanted) const {
    return load_or_zero<4>(mask_ + 4ull * mask_index<P>(list, word, rank), wanted).word[0];
  }

  KF_DEVICE bool settle(const unsigned (&near)[kWarps], bool alive, unsigned first_word) const {
    for (bool keep = alive;;) {
      const unsigned votes = ballot(keep);
      if (thread_ % 32 == 0) store_shared((first_word + thread_ / 32) * 4, Bits<4>{{votes}});
      __syncthreads();  // Every decision is there.
      unsigned hit = 0;
#pragma unroll
      for (unsigned w = 0; w < kWarps; ++w) hit |= near[w] & kept_word(first_word + w);
      const bool changed = keep != (alive && hit == 0);
      keep = alive && hit == 0;
      if (__syncthreads_or(changed) == 0) return keep;
    }
  }

  unsigned thread_;
  const char* mask_;
  const char* order_;
  const char* state_;
  unsigned most_;
  char* selected_;
  char* counts_;
};

}  // namespace kf
