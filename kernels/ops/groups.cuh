#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

// Combines the values of each aligned group of `Lanes` threads, in a fixed order, and gives all of them the
// result. The whole block must call it. A group of several warps takes `Count` words of shared memory for
// each warp.
template <int Lanes, int Count, class Combine>
KF_DEVICE void group_reduce(float (&values)[Count], unsigned thread, Combine combine) {
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = warp_reduce<min(Lanes, 32)>(values[i], combine);
  constexpr int kWarps = max(Lanes / 32, 1);
  if (kWarps == 1) return;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (thread % 32 == 0) store_shared((thread / 32 * Count + i) * 4, from_floats<F32, 1>(values + i));
  }
  __syncthreads();  // Every warp's values are there.
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    to_floats<F32>(load_shared<4>(((thread / Lanes * kWarps + thread % kWarps) * Count + i) * 4), values + i);
    values[i] = warp_reduce<kWarps>(values[i], combine);
  }
  __syncthreads();  // They may be overwritten.
}

}  // namespace kf
