#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

// A value's order above its inverted index. No two are equal and none is 0, so there is only one order.
using SortKey = unsigned long long;

KF_DEVICE SortKey key_of(const Bits<8>& bits) { return 1ull * bits.word[1] << 32 | bits.word[0]; }

// Bits that are ordered as the floats are, with both zeros alike.
KF_DEVICE unsigned ordered_bits(float value) {
  const unsigned bits = value == 0.0f ? 0 : __float_as_uint(value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}

KF_DEVICE void order_pair(unsigned low, unsigned gap, unsigned span) {
  const Bits<8> first = load_shared<8>(low * 8);
  const Bits<8> second = load_shared<8>((low + gap) * 8);
  if ((key_of(first) < key_of(second)) != ((low & span) == 0)) return;
  store_shared(low * 8, second);
  store_shared((low + gap) * 8, first);
}

// Puts the `count` keys at the start of shared memory, which holds `Capacity`, in falling order. While
// partners are at most 32 apart, a warp stays within its own 64 keys.
template <int Threads, int Capacity>
KF_DEVICE void bitonic_sort(unsigned thread, unsigned count) {
  unsigned size = 1;
  while (size < count) size *= 2;
  for (unsigned i = count + thread; i < size; i += Threads) store_shared(i * 8, Bits<8>{});
  __syncthreads();  // The padding is there.
  for (unsigned span = 2; span <= size; span *= 2) {
    for (unsigned gap = span / 2; gap > 0; gap /= 2) {
      if (gap > 32) __syncthreads();  // Other warps' keys are settled.
#pragma unroll
      for (int pass = 0; pass < Capacity / Threads / 2; ++pass) {
        const unsigned pair = pass * Threads + thread;
        if (pair < size / 2) order_pair(2 * pair - (pair & (gap - 1)), gap, span);
      }
      gap > 32 ? __syncthreads() : syncwarp();
    }
  }
  __syncthreads();  // The run is sorted.
}

}  // namespace kf
