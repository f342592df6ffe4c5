#pragma once

#include "kernels/ptx/cluster_ptx.cuh"
#include "kernels/ptx/elements.cuh"

// The reductions of sliced-K and split-K. All add the partial results in a fixed order, so a result has the
// same bits on every run.

namespace kf {

// With `IntegerSums`, the floats hold the bits of integers.
template <bool IntegerSums>
KF_DEVICE void add_four(const Bits<16>& bits, float* acc) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    acc[i] = IntegerSums ? __uint_as_float(__float_as_uint(acc[i]) + bits.word[i])
                         : acc[i] + __uint_as_float(bits.word[i]);
}

// Adds up the slices of a block through shared memory. Slice s ends up with runs s, s + Slices, and so on.
template <bool IntegerSums, int Slices, int SliceThreads, int Runs, int Owned, int Run>
KF_DEVICE void reduce_sliced_k(const float (&parts)[Runs][Run], unsigned slice, unsigned position,
                               float (&acc)[Owned][Run]) {
  const auto place = [&](unsigned of_slice, unsigned run, int i) {
    return (((of_slice * Runs + run) * Run + i) * SliceThreads + position * 4) * 4;
  };
  __syncthreads();  // The tiles are no longer read.
#pragma unroll
  for (int run = 0; run < Runs; ++run) {
#pragma unroll
    for (int i = 0; i < Run; i += 4) store_shared(place(slice, run, i), from_floats<F32, 4>(parts[run] + i));
  }
  __syncthreads();  // Every slice's accumulators are there.
#pragma unroll
  for (int own = 0; own < Owned; ++own) {
    const unsigned run = slice + own * Slices;
    if (Runs % Slices != 0 && run >= Runs) break;
#pragma unroll
    for (int other = 0; other < Slices; ++other) {
#pragma unroll
      for (int i = 0; i < Run; i += 4)
        add_four<IntegerSums>(load_shared<16>(place(other, run, i)), acc[own] + i);
    }
  }
}

struct SplitBuffers {
  char* partials;
  char* arrivals;
};

// TiledGemm's two ways to add up the blocks that share a tile. `finish` is true in the threads that then hold
// the totals.
//
// Here each block leaves its part in global memory, and the last to arrive adds them up. That saves a second
// launch, and no block ever waits for another.
struct GlobalSplitK {
  template <class P>
  static KF_DEVICE void start(unsigned, unsigned, int) {}

  template <class P, int Owned, int Run, class IsLive>
  static KF_DEVICE bool finish(SplitBuffers buffers, unsigned tile, unsigned split, unsigned thread,
                               IsLive is_live, float (&acc)[Owned][Run]) {
    constexpr unsigned long long kPartBytes = 4ull * Owned * Run * P::kThreads;
    char* const first = buffers.partials + tile * (kPartBytes * P::kSplits) + thread * 16;
    const auto place = [&](unsigned of_split, int own, int i) {
      return first + of_split * kPartBytes + (own * Run + i) * P::kThreads * 4;
    };
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4) {
        if (is_live(own)) store_global(place(split, own, i), from_floats<F32, 4>(acc[own] + i));
      }
    }
    __syncthreads();  // The whole block's part is written.
    if (thread == 0) {
      store_shared(0, Bits<4>{{atomic_inc_acq_rel(reinterpret_cast<unsigned*>(buffers.arrivals) + tile,
                                                  P::kSplits - 1)}});
    }
    __syncthreads();  // The count is there.
    if (load_shared<4>(0).word[0] != P::kSplits - 1) return false;

#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; ++i) acc[own][i] = 0.0f;
    }
    // As many loads at once as the registers allow: each round costs a trip to L2.
    constexpr int kUnroll = max(1, 96 / (Owned * Run));
#pragma unroll(kUnroll)
    for (int other = 0; other < P::kSplits; ++other) {
#pragma unroll
      for (int own = 0; own < Owned; ++own) {
#pragma unroll
        for (int i = 0; i < Run; i += 4)
          add_four<P::kIntegerSums>(load_global_cg(place(other, own, i), is_live(own)), acc[own] + i);
      }
    }
    return true;
  }
};

#if __CUDA_ARCH__ >= 900

// The blocks are a cluster, and warp w of each sends its accumulators straight to block w % kSplits.
struct ClusterSplitK {
  template <class P>
  static KF_DEVICE void start(unsigned split, unsigned thread, int thread_values) {
    if (thread == 0) {
      const unsigned warps = (P::kThreads / 32 + P::kSplits - 1 - split) / P::kSplits;
      mbarrier_init(P::kPartialsBarrier, 1);
      mbarrier_arrive_expect_tx(P::kPartialsBarrier, warps * P::kSplits * 32 * thread_values * 4);
    }
    cluster_arrive();
  }

  template <class P, int Owned, int Run, class IsLive>
  static KF_DEVICE bool finish(SplitBuffers, unsigned, unsigned split, unsigned thread, IsLive,
                               float (&acc)[Owned][Run]) {
    const unsigned owner = thread / 32 % P::kSplits;
    const auto place = [&](unsigned from, int own, int i) {
      return P::kPartialsBarrier + 16 +
             (((thread / 32 / P::kSplits * P::kSplits + from) * Owned + own) * Run + i) * 128 +
             thread % 32 * 16;
    };
    cluster_wait();
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4)
        st_async(owner, place(split, own, i), from_floats<F32, 4>(acc[own] + i), P::kPartialsBarrier);
    }
    if (owner != split) return false;
    mbarrier_wait(P::kPartialsBarrier, 0);  // The cluster's parts are there.
#pragma unroll
    for (int own = 0; own < Owned; ++own) {
#pragma unroll
      for (int i = 0; i < Run; i += 4) {
        to_floats<F32>(load_shared<16>(place(0, own, i)), acc[own] + i);
#pragma unroll
        for (int from = 1; from < P::kSplits; ++from)
          add_four<P::kIntegerSums>(load_shared<16>(place(from, own, i)), acc[own] + i);
      }
    }
    return true;
  }
};

#endif

}  // namespace kf
