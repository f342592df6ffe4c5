#pragma once

#include "kernels/ir/scalar_math.cuh"
#include "kernels/ops/bitonic_sort.cuh"

namespace kf {

// A NaN ranks above every number.
KF_DEVICE unsigned rank_bits(float value) { return value != value ? ~0u : ordered_bits(value); }
KF_DEVICE unsigned rank_bits(int value) { return value ^ 0x80000000u; }
KF_DEVICE unsigned rank_bits(unsigned value) { return value; }

// The positions of the best P::kBest of a row's first P::live elements, in order, and then zeros. A block
// takes a row. A radix selection raises a bound until the keys that reach it fit in shared memory, where they
// are sorted.
template <class P>
class TopK {
 public:
  template <class... Inputs>
  KF_DEVICE TopK(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  KF_DEVICE void run(const typename P::Sizes& sizes, unsigned row, unsigned thread) const {
    const unsigned live = P::live(row, inputs_, sizes);

    SortKey bound = 0;
    // The keys that reach the bound, and those that exceed it in the digits that are settled.
    unsigned reaching = live;
    unsigned above = 0;
    for (int shift = 56; reaching > P::kCapacity; shift -= 8) {
      __syncthreads();  // The last histogram is no longer read.
      if (thread < 256) store_shared(thread * 4, Bits<4>{});
      __syncthreads();  // The histogram is empty.
      each_key(sizes, row, thread, live, [&](const Bits<8>& key) {
        const SortKey digits = (key_of(key) ^ bound) >> shift;
        if (digits < 256) atomic_add_shared(digits * 4, 1);
      });
      __syncthreads();  // The histogram is complete.
      unsigned digit = 255;
      for (; (reaching = above + load_shared<4>(digit * 4).word[0]) < P::kBest; --digit) above = reaching;
      bound |= 1ull * digit << shift;
    }
    if (thread == 0) store_shared(P::kCounter, Bits<4>{});
    __syncthreads();  // The counter is 0, and the keys may replace the histogram.
    each_key(sizes, row, thread, live, [&](const Bits<8>& key) {
      if (key_of(key) >= bound) store_shared(atomic_add_shared(P::kCounter, 1) * 8, key);
    });
    bitonic_sort<P::kThreads, P::kCapacity>(thread, reaching);
    for (unsigned i = thread; i < P::kBest; i += P::kThreads)
      store_word(output_, row * P::kBest + i, i < reaching ? ~load_shared<4>(i * 8).word[0] : 0);
  }

 private:
  template <class Visit>
  KF_DEVICE void each_key(const typename P::Sizes& sizes, unsigned row, unsigned thread, unsigned live,
                          Visit visit) const {
#pragma unroll 4
    for (unsigned i = thread; i < live; i += P::kThreads) {
      const unsigned bits = rank_bits(P::compute(row * P::kWidth + i, inputs_, sizes));
      visit(Bits<8>{{~i, P::kLargest ? bits : ~bits}});
    }
  }

  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
