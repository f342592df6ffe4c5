#pragma once

#include "kernels/ptx/cluster_ptx.cuh"
#include "kernels/ptx/elements.cuh"

// Ways to finish a sum that was split. All add the parts in a fixed order, so a result has the same bits
// on every run.

namespace kf {

KF_DEVICE void add_four(const Bits<16>& bits, float* sums) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += __uint_as_float(bits.word[i]);
}

// Adds up the slices of a block through shared memory. Slice s ends up with runs s, s + Slices, and so on.
template <int Slices, int SliceThreads, int Runs, int Owned, int Run>
KF_DEVICE void sum_slices(const float (&parts)[Runs][Run], unsigned slice, unsigned position,
                          float (&sums)[Owned][Run]) {
  const auto place = [&](unsigned of_slice, unsigned run, int i) {
    return (((of_slice * Runs + run) * Run + i) * SliceThreads + position * 4) * 4;
  };
  __syncthreads();  // The tiles are no longer read.
#pragma unroll
  for (int run = 0; run < Runs; ++run) {
#pragma unroll
    for (int i = 0; i < Run; i += 4) store_shared(place(slice, run, i), from_floats<F32, 4>(parts[run] + i));
  }
  __syncthreads();  // Every slice's sums are there.
#pragma unroll
  for (int own = 0; own < Owned; ++own) {
    const unsigned run = slice + own * Slices;
    if (Runs % Slices != 0 && run >= Runs) break;
#pragma unroll
    for (int other = 0; other < Slices; ++other) {
#pragma unroll
      for (int i = 0; i < Run; i += 4) add_four(load_shared<16>(place(other, run, i)), sums[own] + i);
    }
  }
}

struct SplitBuffers {
  char* partials;
  char* arrivals;
};

// Adds up the blocks that share a tile. Each leaves its part in global memory, and the last to arrive gets
// true and the whole sums. That saves a second launch, and no block ever waits for another.
template <int Splits, int Threads, int Owned, int Run, class IsLive>
KF_DEVICE bool sum_splits(SplitBuffers buffers, unsigned tile, unsigned split, unsigned thread,
                          IsLive is_live, float (&sums)[Owned][Run]) {
  constexpr unsigned long long kPartBytes = 4ull * Owned * Run * Threads;
  char* const first = buffers.partials + tile * (kPartBytes * Splits) + thread * 16;
  const auto place = [&](unsigned of_split, int own, int i) {
    return first + of_split * kPartBytes + (own * Run + i) * Threads * 4;
  };
#pragma unroll
  for (int own = 0; own < Owned; ++own) {
#pragma unroll
    for (int i = 0; i < Run; i += 4) {
      if (is_live(own)) store_global(place(split, own, i), from_floats<F32, 4>(sums[own] + i));
    }
  }
  __syncthreads();  // The whole block's part is written.
  if (thread == 0) {
    store_shared(
        0, Bits<4>{{atomic_inc_acq_rel(reinterpret_cast<unsigned*>(buffers.arrivals) + tile, Splits - 1)}});
  }
  __syncthreads();  // The count is there.
  if (load_shared<4>(0).word[0] != Splits - 1) return false;

#pragma unroll
  for (int own = 0; own < Owned; ++own) {
#pragma unroll
    for (int i = 0; i < Run; ++i) sums[own][i] = 0.0f;
  }
  // As many loads at once as the registers allow: each round costs a trip to L2.
  constexpr int kUnroll = max(1, 96 / (Owned * Run));
#pragma unroll(kUnroll)
  for (int other = 0; other < Splits; ++other) {
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4)
        add_four(load_global_cg(place(other, own, i), is_live(own)), sums[own] + i);
    }
  }
  return true;
}

// TiledGemm's two ways to add up the blocks that share a tile. `finish` is true in the threads that then hold
// whole sums.
template <class P>
struct GlobalSplits {
  static KF_DEVICE void start(unsigned, unsigned, int) {}

  template <int Owned, int Run, class IsLive>
  static KF_DEVICE bool finish(SplitBuffers buffers, unsigned tile, unsigned split, unsigned thread,
                               IsLive is_live, float (&sums)[Owned][Run]) {
    return sum_splits<P::kSplits, P::kThreads>(buffers, tile, split, thread, is_live, sums);
  }
};

#if __CUDA_ARCH__ >= 900

// The blocks are a cluster, and warp w of each sends its sums straight to block w % kSplits.
template <class P>
struct ClusterSplits {
  static KF_DEVICE void start(unsigned split, unsigned thread, int thread_sums) {
    if (thread == 0) {
      const unsigned warps = (P::kThreads / 32 + P::kSplits - 1 - split) / P::kSplits;
      mbarrier_init(P::kPartsArrived, 1);
      mbarrier_arrive_expect_tx(P::kPartsArrived, warps * P::kSplits * 32 * thread_sums * 4);
    }
    cluster_arrive();
  }

  template <int Owned, int Run, class IsLive>
  static KF_DEVICE bool finish(SplitBuffers, unsigned, unsigned split, unsigned thread, IsLive,
                               float (&sums)[Owned][Run]) {
    const unsigned owner = thread / 32 % P::kSplits;
    const auto place = [&](unsigned from, int own, int i) {
      return P::kPartsArrived + 16 +
             (((thread / 32 / P::kSplits * P::kSplits + from) * Owned + own) * Run + i) * 128 +
             thread % 32 * 16;
    };
    cluster_wait();
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4)
        st_async(owner, place(split, own, i), from_floats<F32, 4>(sums[own] + i), P::kPartsArrived);
    }
    if (owner != split) return false;
    mbarrier_wait(P::kPartsArrived, 0);  // The cluster's parts are there.
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4) {
        to_floats<F32>(load_shared<16>(place(0, own, i)), sums[own] + i);
#pragma unroll
        for (int from = 1; from < P::kSplits; ++from)
          add_four(load_shared<16>(place(from, own, i)), sums[own] + i);
      }
    }
    return true;
  }
};

#endif

}  // namespace kf
