#pragma once

#include "kernels/ptx/ptx.cuh"

// Wrappers for clusters, and for mbarriers, which count arrivals and bytes in 8 bytes of shared memory. A
// block's rank is its number within its cluster.

#if __CUDA_ARCH__ >= 900 && !defined(KERNFIT_EMULATOR)

namespace kf {

// The address of `offset` in the shared memory of block `rank`.
KF_DEVICE unsigned mapa(unsigned rank, SharedOffset offset) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(offset)), "r"(rank));
  return address;
}

KF_DEVICE void mbarrier_init(SharedOffset barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
               : "memory");
}

// Every thread of the cluster calls both. After the second, all blocks run, and their barriers are set up.
KF_DEVICE void cluster_arrive() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}
KF_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

KF_DEVICE void mbarrier_arrive(SharedOffset barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

KF_DEVICE void mbarrier_arrive_remote(unsigned rank, SharedOffset barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mapa(rank, barrier)) : "memory");
}

// The phase then also waits for this many bytes.
KF_DEVICE void mbarrier_arrive_expect_tx(SharedOffset barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

// An mbarrier tells only the parity of its phase, so no thread may wait two phases ahead. On a fresh barrier,
// phase 1 counts as over.
KF_DEVICE void mbarrier_wait(SharedOffset barrier, unsigned parity) {
  asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}"
               :
               : "r"(shared_address(barrier)), "r"(parity)
               : "memory");
}

// Stores to a block's shared memory, and counts the bytes on that block's barrier.
KF_DEVICE void st_async(unsigned rank, SharedOffset to, Bits<16> bits, SharedOffset barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];"
      :
      : "r"(mapa(rank, to)), "r"(mapa(rank, barrier)), "r"(bits.word[0]), "r"(bits.word[1]),
        "r"(bits.word[2]), "r"(bits.word[3])
      : "memory");
}

}  // namespace kf

#endif
