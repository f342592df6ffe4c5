#pragma once

#include "kernels/ptx/cluster_ptx.cuh"
#include "kernels/ptx/elements.cuh"

// Wrappers for Hopper's TMA, and for wgmma, which the four warps of a warpgroup issue together.

namespace kf {

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// A box's first element in a tensor of four axes, innermost first.
struct TmaCoord {
  int at[4];
};

// Where a load goes: to the same place in each CTA that is a bit of `ranks` if it is multicast, or else to
// this CTA alone. Each counts the bytes on its own barrier.
struct TmaDestination {
  SharedOffset to;
  SharedOffset barrier;
  unsigned short ranks;
};

// Layouts for make_smem_descriptor. This one is the 128-byte swizzle, as TMA writes it.
constexpr unsigned long long kSwizzledRows = 1ull << 62 | (1024ull / 16) << 32 | 1ull << 16;

// No swizzle: core matrices of 8 rows by 16 bytes, those of the same rows one after another.
__device__ constexpr unsigned long long blocked_rows(unsigned long long row_bytes) {
  return (8 * row_bytes / 16) << 32 | (128ull / 16) << 16;
}

#ifndef KERNFIT_EMULATOR

// True for one lane of the warp. Unlike a test of the lane, it lets the compiler use uniform registers.
KF_DEVICE bool elect_one() {
  unsigned elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

template <int Registers>
KF_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
KF_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Shows this thread's writes to shared memory to TMA and wgmma.
KF_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KF_DEVICE void prefetch_tensormap(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

#define KF_TMA_COPY(Multicast, OPERATION, SOURCE, ...)                                              \
  if (Multicast) {                                                                                  \
    asm volatile(OPERATION ".mbarrier::complete_tx::bytes.multicast::cluster [%0], " SOURCE ", %2;" \
                 :                                                                                  \
                 : "r"(shared_address(destination.to)), "r"(shared_address(destination.barrier)),   \
                   "h"(destination.ranks), __VA_ARGS__                                              \
                 : "memory");                                                                       \
  } else {                                                                                          \
    asm volatile(OPERATION ".mbarrier::complete_tx::bytes [%0], " SOURCE ";"                        \
                 :                                                                                  \
                 : "r"(shared_address(destination.to)), "r"(shared_address(destination.barrier)),   \
                   "h"(destination.ranks), __VA_ARGS__                                              \
                 : "memory");                                                                       \
  }

template <bool Multicast>
KF_DEVICE void cp_async_bulk(TmaDestination destination, const char* from, unsigned bytes) {
  KF_TMA_COPY(Multicast, "cp.async.bulk.shared::cluster.global", "[%3], %4, [%1]", "l"(from), "r"(bytes))
}

// What lies outside the tensor arrives as zeros.
template <bool Multicast>
KF_DEVICE void tma_load(TmaDestination destination, const TensorMap* map, TmaCoord coord) {
  KF_TMA_COPY(Multicast, "cp.async.bulk.tensor.4d.shared::cluster.global", "[%3, {%4, %5, %6, %7}], [%1]",
              "l"(map), "r"(coord.at[0]), "r"(coord.at[1]), "r"(coord.at[2]), "r"(coord.at[3]))
}

// One tap of successive windows, from that at `coord` on, across rows and images.
template <bool Multicast>
KF_DEVICE void tma_load_im2col(TmaDestination destination, const TensorMap* map, TmaCoord coord,
                               unsigned short right, unsigned short down) {
  KF_TMA_COPY(Multicast, "cp.async.bulk.tensor.4d.shared::cluster.global.im2col",
              "[%3, {%4, %5, %6, %7}], [%1], {%8, %9}", "l"(map), "r"(coord.at[0]), "r"(coord.at[1]),
              "r"(coord.at[2]), "r"(coord.at[3]), "h"(right), "h"(down));
}

// Drops what lies outside the tensor, and returns once the shared memory is free again.
KF_DEVICE void tma_store(const TensorMap* map, TmaCoord coord, SharedOffset from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
      :
      : "l"(map), "r"(shared_address(from)), "r"(coord.at[0]), "r"(coord.at[1]), "r"(coord.at[2]),
        "r"(coord.at[3])
      : "memory");
}

// The inverse of ldmatrix_trans.
KF_DEVICE void stmatrix_trans(SharedOffset row, Bits<16> bits) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(bits.word[0]), "r"(bits.word[1]), "r"(bits.word[2]),
                 "r"(bits.word[3])
               : "memory");
}

// An operand of wgmma. Adding 1 moves it by 16 bytes.
KF_DEVICE unsigned long long make_smem_descriptor(unsigned long long layout, SharedOffset start) {
  return layout | shared_address(start) % (1 << 18) / 16;
}

KF_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KF_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
KF_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that an accumulator changes until wgmma_wait. This keeps its uses after the
// wait.
KF_DEVICE void fence_operand(float& acc) { asm volatile("" : "+f"(acc)::"memory"); }
KF_DEVICE void fence_operand(int& acc) { asm volatile("" : "+r"(acc)::"memory"); }
KF_DEVICE void fence_operand(unsigned& operand) { asm volatile("" : "+r"(operand)::"memory"); }

// Starts acc = a b + (add ? acc : 0) with both operands in shared memory, for an M of 64 and a K of 32 bytes.
// Inline PTX cannot take an array, so the generator spells out the operands.
#define KF_WGMMA(Left, Right, acc, a, b, add, SHAPE_AND_OPERANDS, ADD_OPERAND, ...) \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " ADD_OPERAND                         \
               ", 0; wgmma.mma_async.sync.aligned." SHAPE_AND_OPERANDS ";}"         \
               : __VA_ARGS__                                                        \
               : "l"(a), "l"(b), "r"(static_cast<int>(add)))

#define KF_EIGHT(i)                                                                                       \
  "+f"(acc[i]), "+f"(acc[i + 1]), "+f"(acc[i + 2]), "+f"(acc[i + 3]), "+f"(acc[i + 4]), "+f"(acc[i + 5]), \
      "+f"(acc[i + 6]), "+f"(acc[i + 7])
#define KF_WGMMA_RS(TYPES)                                                                                \
  asm volatile("{.reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." TYPES    \
               " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23," \
               "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, p, 1, 1, 1;}"                   \
               : KF_EIGHT(0), KF_EIGHT(8), KF_EIGHT(16), KF_EIGHT(24)                                     \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b))

// Starts acc += a b, where `a` is in registers as for mma_f16, and `b` is 16 rows of 64 columns.
KF_DEVICE void wgmma_rs(F16, float (&acc)[32], const Bits<16>& a, unsigned long long b) {
  KF_WGMMA_RS("f16.f16");
}
KF_DEVICE void wgmma_rs(Bf16, float (&acc)[32], const Bits<16>& a, unsigned long long b) {
  KF_WGMMA_RS("bf16.bf16");
}

#endif

}  // namespace kf
