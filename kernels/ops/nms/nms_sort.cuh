#pragma once

#include "kernels/ops/bitonic_sort.cuh"

// Puts each list of scores, one class of one image, in falling order: blocks sort runs of it, and then each
// box finds its rank among all runs.

namespace kf {

// A list's words in the buffer `state`. The last two are one value, which the blocks of a scan publish.
enum ListState { kLiveBoxes, kNextTile, kKeptBoxes, kFinishedTiles, kStateWords };

template <class P>
struct NmsSort {
  unsigned thread_;
  const char* scores_;
  float threshold_;
  char* keys_;
  char* run_sizes_;

  KF_DEVICE void run(unsigned list, unsigned run) const {
    const unsigned count = filter(list, run);
    bitonic_sort<P::kThreads, P::kRun>(thread_, count);
    for (unsigned i = thread_; i < count; i += P::kThreads) {
      store_global(keys_ + 8ull * (list * P::kBoxes + run * P::kRun + i), load_shared<8>(i * 8));
    }
    if (thread_ == 0) store_word(run_sizes_, list * P::kRuns + run, count);
  }

 private:
  using Element = typename P::Element;
  static constexpr int kPasses = P::kRun / P::kThreads;

  // Leaves the keys that pass the threshold at the start of shared memory, in any order, and gives their
  // number.
  KF_DEVICE unsigned filter(unsigned list, unsigned run) const {
    const auto box_at = [&](int pass) { return run * P::kRun + pass * P::kThreads + thread_; };
    Bits<Element::kBytes> loaded[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      loaded[pass] = load_or_zero<Element::kBytes>(
          element_at<Element>(scores_, list * P::kBoxes + box_at(pass)), box_at(pass) < P::kBoxes);
    }
    if (thread_ == 0) store_shared(P::kCounter, Bits<4>{});
    __syncthreads();  // The counter is 0.
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const float score = Element::unpack(loaded[pass].word[0], 0);
      // The lowest finite threshold stands for none, which lets every score but a NaN through.
      const bool passes = box_at(pass) < P::kBoxes &&
                          (score > threshold_ || (threshold_ <= -3.40282347e38f && score == score));
      const unsigned votes = ballot(passes);
      const unsigned first = shfl(thread_ % 32 == 0 ? atomic_add_shared(P::kCounter, __popc(votes)) : 0, 0);
      const Bits<8> key = {{~box_at(pass), ordered_bits(score)}};
      if (passes) store_shared((first + __popc(votes & lanes_below(thread_))) * 8, key);
    }
    __syncthreads();  // All keys are there.
    return load_shared<4>(P::kCounter).word[0];
  }
};

// It also clears the outputs and the state, which saves a launch.
template <class P>
struct NmsRank {
  unsigned thread_;
  const char* keys_;
  const char* run_sizes_;
  char* order_;
  char* state_;
  char* selected_;
  char* counts_;

  KF_DEVICE void run(unsigned list, unsigned slot) const {
    if (slot < P::kCapacity) store_word(selected_, list * P::kCapacity + slot, ~0u);
    if (slot == 0) {
      unsigned live = 0;
      for (int run = 0; run < P::kRuns; ++run) live += size_of(list, run);
      store_global(state_ + 4ull * kStateWords * list, Bits<16>{{live, 0, 0, 0}});
      store_word(counts_, list, 0);
    }
    if (slot % P::kRun >= size_of(list, slot / P::kRun)) return;
    const Bits<8> key = key_at(list, slot);
    unsigned rank = P::kRuns == 1 ? slot : 0;
    for (int first = 0; P::kRuns > 1 && first < P::kRuns; first += P::kAtOnce)
      rank += larger_keys(list, first, key_of(key));
    store_word(order_, list * P::kBoxes + rank, ~key.word[0]);
  }

 private:
  KF_DEVICE unsigned size_of(unsigned list, unsigned run) const {
    return load_word(run_sizes_, list * P::kRuns + run);
  }
  KF_DEVICE Bits<8> key_at(unsigned list, unsigned slot, bool exists = true) const {
    return load_or_zero<8>(keys_ + 8ull * (list * P::kBoxes + slot), exists);
  }

  // Binary searches in several runs at once, so that their loads overlap.
  KF_DEVICE unsigned larger_keys(unsigned list, int first_run, SortKey key) const {
    unsigned sizes[P::kAtOnce];
    unsigned found[P::kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < P::kAtOnce; ++i)
      sizes[i] = first_run + i < P::kRuns ? size_of(list, first_run + i) : 0;
#pragma unroll 1
    for (unsigned step = P::kRun; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < P::kAtOnce; ++i) {
        const unsigned next = found[i] + step;
        if (key_of(key_at(list, (first_run + i) * P::kRun + next - 1, next <= sizes[i])) > key)
          found[i] = next;
      }
    }
    unsigned total = 0;
#pragma unroll
    for (int i = 0; i < P::kAtOnce; ++i) total += found[i];
    return total;
  }
};

}  // namespace kf
