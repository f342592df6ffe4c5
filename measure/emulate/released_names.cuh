#pragma once

#include "measure/emulate/hopper_twins.cuh"

// Logs and bundles store their kernels' sources, and those of earlier releases call the wrappers by these
// names. They are outside namespace kf, so whatever a source itself defines there hides them.

#define KF_ALIAS(released, twin)          \
  template <class... Arguments>           \
  auto released(Arguments... arguments) { \
    return kf::twin(arguments...);        \
  }
// Only for twins that write to an argument: in C++14, a reference to a source's constant does not link.
#define KF_REFERENCE_ALIAS(released, twin)  \
  template <class... Arguments>             \
  auto released(Arguments&&... arguments) { \
    return kf::twin(arguments...);          \
  }
#define KF_TEMPLATE_ALIAS(Type, released, twin) \
  template <Type Value, class... Arguments>     \
  auto released(Arguments... arguments) {       \
    return kf::twin<Value>(arguments...);       \
  }

KF_ALIAS(power_of_two, exp2)
KF_ALIAS(load_coherent, load_global_cg)
KF_ALIAS(count_arrival, atomic_inc_acq_rel)
KF_ALIAS(take_ticket, atomic_add_one)
KF_ALIAS(take_shared_tickets, atomic_add_shared)
KF_ALIAS(publish, store_release)
KF_ALIAS(observe, load_acquire)
KF_ALIAS(warp_barrier, syncwarp)
KF_ALIAS(from_lane, shfl)
KF_ALIAS(from_partner, shfl_xor)
KF_ALIAS(sum_of_lanes, redux_add)
KF_ALIAS(load_matrices, ldmatrix)
KF_ALIAS(load_transposed_matrices, ldmatrix_trans)
KF_REFERENCE_ALIAS(mma_f16_in_f16, mma_f16_acc_f16)

#if __CUDA_ARCH__ >= 800

KF_TEMPLATE_ALIAS(int, copy_async, cp_async)
KF_ALIAS(commit_copies, cp_async_commit)
KF_TEMPLATE_ALIAS(int, wait_copies, cp_async_wait)

#endif
#if __CUDA_ARCH__ >= 900

#define KF_MULTIPLY KF_WGMMA_SS
KF_ALIAS(init_barrier, mbarrier_init)
KF_ALIAS(announce_block, cluster_arrive)
KF_ALIAS(await_cluster, cluster_wait)
KF_ALIAS(arrive, mbarrier_arrive)
KF_ALIAS(arrive_at_peer, mbarrier_arrive_remote)
KF_ALIAS(arrive_expecting, mbarrier_arrive_expect_tx)
KF_ALIAS(await_phase, mbarrier_wait)
KF_ALIAS(send, st_async)
KF_ALIAS(is_elected, elect_one)
KF_ALIAS(fence_for_async, fence_proxy_async)
KF_ALIAS(prefetch_map, prefetch_tensormap)
KF_ALIAS(store_box, tma_store)
KF_ALIAS(store_transposed_matrices, stmatrix_trans)
KF_ALIAS(describe, make_smem_descriptor)
KF_ALIAS(begin_products, wgmma_fence)
KF_ALIAS(commit_products, wgmma_commit)
KF_REFERENCE_ALIAS(pin, fence_operand)
KF_REFERENCE_ALIAS(add_weighted_rows, wgmma_rs)
KF_TEMPLATE_ALIAS(int, wait_products, wgmma_wait)
KF_TEMPLATE_ALIAS(int, shrink_registers, setmaxnreg_dec)
KF_TEMPLATE_ALIAS(int, grow_registers, setmaxnreg_inc)
KF_TEMPLATE_ALIAS(bool, load_bytes, cp_async_bulk)

// These two are called with braced lists, which have no type to deduce.
struct ReleasedCorner {
  int at[4];
};
struct ReleasedDelivery {
  unsigned to;
  unsigned barrier;
  unsigned short ranks;
};

template <bool Multicast, class Delivery = ReleasedDelivery, class Corner = ReleasedCorner>
void load_box(Delivery delivery, const void* map, Corner corner) {
  kf::tma_load<Multicast>(delivery, map, corner);
}

template <bool Multicast, class Delivery>
void load_taps(Delivery delivery, const void* map, ReleasedCorner corner, int right, int down) {
  kf::tma_load_im2col<Multicast>(delivery, map, corner, right, down);
}

#endif
