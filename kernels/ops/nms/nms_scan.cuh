#pragma once

#include "kernels/ops/nms/nms_boxes.cuh"

namespace kf {

// Suppression by testing against the kept boxes only, in memory that is linear in the boxes.
//
// Blocks take tiles of a list in the order in which they start, so a block only ever waits for ones that are
// running. Each tests its tile against the boxes that earlier tiles publish, as they come. When those tiles
// have finished, it resolves its own survivors, 32 a step.
template <class P>
class NmsScan {
 public:
  KF_DEVICE NmsScan(unsigned thread, const char* boxes, const char* order, char* state, float threshold,
                    int most, char* kept, char* selected, char* counts)
      : thread_(thread),
        ranked_{boxes, order},
        state_(state),
        threshold_(threshold),
        most_(most_to_keep(most, P::kCapacity)),
        kept_(kept),
        selected_(selected),
        counts_(counts) {}

  KF_DEVICE void run(unsigned list) {
    list_ = list;
    const unsigned live = load_global_cg(word_of(kLiveBoxes), true).word[0];
    if (thread_ == 0) store_shared(kNews, Bits<4>{{atomic_add_one(word_of(kNextTile))}});
    __syncthreads();  // The ticket is there.
    const unsigned tile = load_shared<4>(kNews).word[0];
    if (tile * kTile >= live) return;
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      // A warp's boxes are adjacent, so that warps finish one after another.
      const unsigned rank = tile * kTile + (thread_ / 32 * P::kEach + i) * 32 + thread_ % 32;
      alive_[i] = rank < live;
      index_[i] = alive_[i] ? ranked_.index(list, rank) : 0;
      box_[i] = ranked_.box(list, rank, alive_[i]);
    }
    count_ = 0;
    if (!follow(tile)) return;
    while (count_ < most_ && resolve_next(tile)) {
    }
    if (thread_ != 0) return;
    if (count_ == most_ || (tile + 1) * kTile >= live) store_word(counts_, list, count_);
    store_release(word_of(kKeptBoxes), Bits<8>{{count_, tile + 1}});
  }

 private:
  static constexpr unsigned kWarps = P::kThreads / 32;
  static constexpr unsigned kTile = P::kThreads * P::kEach;
  // Shared memory: a batch of boxes, then a word for each of 32 candidates or warps, three times, then the
  // news.
  static constexpr SharedOffset kIndices = P::kCandidates;
  static constexpr SharedOffset kOverlaps = kIndices + 128;
  static constexpr SharedOffset kSurvivors = kOverlaps + 128;
  static constexpr SharedOffset kNews = kSurvivors + 128;

  static KF_DEVICE Box shared_box(unsigned i) { return Box::from_bits(load_shared<16>(i * 16)); }
  KF_DEVICE char* word_of(ListState word) const { return state_ + 4ull * (list_ * kStateWords + word); }
  KF_DEVICE char* kept_at(unsigned position) const {
    return kept_ + 16ull * (list_ * P::kCapacity + position);
  }

  KF_DEVICE bool warp_has_survivors() const {
    bool any = false;
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) any = any || alive_[i];
    return ballot(any) != 0;
  }

  // Tests against those of the 32 boxes from `first` on that are `chosen`. Few pairs touch, and only those
  // are worth a division.
  KF_DEVICE void suppress(unsigned first, unsigned chosen) {
    unsigned touching[P::kEach] = {};
#pragma unroll
    for (unsigned bit = 0; bit < 32; ++bit) {
      const Box other = shared_box(first + bit);
#pragma unroll
      for (int i = 0; i < P::kEach; ++i) touching[i] |= box_[i].touches(other) ? 1u << bit : 0;
    }
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      for (unsigned rest = touching[i] & chosen; rest != 0 && alive_[i]; rest &= rest - 1) {
        alive_[i] = !box_[i].overlaps(shared_box(first + __ffs(rest) - 1), threshold_);
      }
    }
  }

  // False if the earlier tiles reach the maximum.
  KF_DEVICE bool follow(unsigned tile) {
    while (tile > 0) {
      __syncthreads();  // The last news and boxes are no longer read.
      if (thread_ == 0) {
        Bits<8> news = load_acquire(word_of(kKeptBoxes));
        while (news.word[0] == count_ && news.word[1] < tile && count_ < most_)
          news = load_acquire(word_of(kKeptBoxes));
        store_shared(kNews, news);
      }
      __syncthreads();  // The news is there.
      const Bits<8> news = load_shared<8>(kNews);
      if (news.word[0] >= most_) return false;
      const unsigned fresh = min(news.word[0] - count_, P::kThreads);
      store_shared(thread_ * 16, load_global_cg(kept_at(count_ + thread_), thread_ < fresh));
      __syncthreads();  // The kept boxes are there.
      for (unsigned first = 0; first < fresh && warp_has_survivors(); first += 32) {
        suppress(first, fresh - first >= 32 ? ~0u : lanes_below(fresh));
      }
      count_ += fresh;
      if (news.word[1] == tile && count_ == news.word[0]) break;
    }
    return true;
  }

  // Moves the first 32 survivors into shared memory, and gives the number of all.
  KF_DEVICE unsigned nominate() {
    const unsigned lane = thread_ % 32;
    unsigned votes[P::kEach];
    unsigned mine = 0;
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) mine += __popc(votes[i] = ballot(alive_[i]));
    if (lane == 0) store_shared(kSurvivors + thread_ / 32 * 4, Bits<4>{{mine}});
    __syncthreads();  // Every warp's number is there.
    const unsigned of_warp = lane < kWarps ? load_shared<4>(kSurvivors + lane * 4).word[0] : 0;
    // Two sums in one, since neither reaches 65536.
    const unsigned sums = redux_add(of_warp << 16 | (lane < thread_ / 32 ? of_warp : 0));
    unsigned before = sums & 0xffffu;
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      const unsigned place = before + __popc(votes[i] & lanes_below(lane));
      before += __popc(votes[i]);
      if (!alive_[i] || place >= 32) continue;
      store_shared(place * 16, box_[i].bits());
      store_shared(kIndices + place * 4, Bits<4>{{index_[i]}});
      alive_[i] = false;
    }
    return sums >> 16;
  }

  // Whether any survivors were left over.
  KF_DEVICE bool resolve_next(unsigned tile) {
    const unsigned lane = thread_ % 32;
    const unsigned survivors = nominate();
    if (survivors == 0) return false;
    __syncthreads();  // The candidates are there.
    const Box candidate = lane < survivors ? shared_box(lane) : Box::inert();
    for (unsigned later = thread_ / 32; later < 32 && later < survivors; later += kWarps) {
      const unsigned overlaps = ballot(lane < later && candidate.overlaps(shared_box(later), threshold_));
      if (lane == 0) store_shared(kOverlaps + later * 4, Bits<4>{{overlaps}});
    }
    __syncthreads();  // Their overlaps are there.
    const unsigned overlaps = load_shared<4>(kOverlaps + lane * 4).word[0];
    unsigned keep = 0;
    // Each round settles at least one more candidate.
    for (unsigned last = ~0u; keep != last;) {
      last = keep;
      keep = ballot(lane < survivors && (overlaps & last) == 0);
    }
    if (thread_ < 32) record(candidate, keep, survivors > 32, tile);
    count_ = min(count_ + __popc(keep), most_);
    if (warp_has_survivors()) suppress(0, keep);
    return survivors > 32;
  }

  // For the first warp. A tile's last step is published by `run`.
  KF_DEVICE void record(const Box& candidate, unsigned keep, bool more_to_come, unsigned tile) const {
    const unsigned position = count_ + __popc(keep & lanes_below(thread_));
    if ((keep >> thread_ & 1) != 0 && position < most_) {
      store_global(kept_at(position), candidate.bits());
      store_word(selected_, list_ * P::kCapacity + position, load_shared<4>(kIndices + thread_ * 4).word[0]);
    }
    syncwarp();
    if (more_to_come && thread_ == 0)
      store_release(word_of(kKeptBoxes), Bits<8>{{count_ + __popc(keep), tile}});
  }

  unsigned thread_;
  RankedBoxes<P> ranked_;
  char* state_;
  float threshold_;
  unsigned most_;
  char* kept_;
  char* selected_;
  char* counts_;

  unsigned list_;
  // The kept boxes that this tile has been tested against.
  unsigned count_;
  Box box_[P::kEach];
  unsigned index_[P::kEach];
  bool alive_[P::kEach];
};

}  // namespace kf
