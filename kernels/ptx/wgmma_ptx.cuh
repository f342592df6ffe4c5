#pragma once

#include "kernels/ptx/cluster_ptx.cuh"
#include "kernels/ptx/elements.cuh"

// Wrappers for Hopper's copy engine, TMA, and for the tensor-core instruction that four warps issue together.

namespace kf {

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// A box's first element in a tensor of four axes, innermost first.
struct Corner {
  int at[4];
};

// Where a load goes: to the same place in each block that is a bit of `ranks`, or else to this block alone.
// Each counts the bytes on its own barrier.
struct Delivery {
  SharedOffset to;
  SharedOffset barrier;
  unsigned short ranks;
};

// Rows of 128 bytes, swizzled by their address as the copy engine leaves them.
constexpr unsigned long long kSwizzledRows = 1ull << 62 | (1024ull / 16) << 32 | 1ull << 16;

// Blocks of 8 rows by 16 bytes, those of the same rows one after another.
__device__ constexpr unsigned long long blocked_rows(unsigned long long row_bytes) {
  return (8 * row_bytes / 16) << 32 | (128ull / 16) << 16;
}

#ifndef KERNFIT_EMULATOR

// True for one lane of the warp. Unlike a test of the lane, it lets the compiler use uniform registers.
KF_DEVICE bool is_elected() {
  unsigned elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

template <int Registers>
KF_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
KF_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Shows this thread's writes to shared memory to the copy engine and the tensor cores.
KF_DEVICE void fence_for_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KF_DEVICE void prefetch_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

#define KF_DELIVER(Shared, OPERATION, SOURCE, ...)                                                  \
  if (Shared) {                                                                                     \
    asm volatile(OPERATION ".mbarrier::complete_tx::bytes.multicast::cluster [%0], " SOURCE ", %2;" \
                 :                                                                                  \
                 : "r"(shared_address(delivery.to)), "r"(shared_address(delivery.barrier)),         \
                   "h"(delivery.ranks), __VA_ARGS__                                                 \
                 : "memory");                                                                       \
  } else {                                                                                          \
    asm volatile(OPERATION ".mbarrier::complete_tx::bytes [%0], " SOURCE ";"                        \
                 :                                                                                  \
                 : "r"(shared_address(delivery.to)), "r"(shared_address(delivery.barrier)),         \
                   "h"(delivery.ranks), __VA_ARGS__                                                 \
                 : "memory");                                                                       \
  }

template <bool Shared>
KF_DEVICE void load_bytes(Delivery delivery, const char* from, unsigned bytes) {
  KF_DELIVER(Shared, "cp.async.bulk.shared::cluster.global", "[%3], %4, [%1]", "l"(from), "r"(bytes))
}

// What lies outside the tensor arrives as zeros.
template <bool Shared>
KF_DEVICE void load_box(Delivery delivery, const TensorMap* map, Corner corner) {
  KF_DELIVER(Shared, "cp.async.bulk.tensor.4d.shared::cluster.global", "[%3, {%4, %5, %6, %7}], [%1]",
             "l"(map), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]), "r"(corner.at[3]))
}

// One tap of successive windows, from that at `corner` on, across rows and images.
template <bool Shared>
KF_DEVICE void load_taps(Delivery delivery, const TensorMap* map, Corner corner, unsigned short right,
                         unsigned short down){
    KF_DELIVER(Shared, "cp.async.bulk.tensor.4d.shared::cluster.global.im2col",
               "[%3, {%4, %5, %6, %7}], [%1], {%8, %9}", "l"(map), "r"(corner.at[0]), "r"(corner.at[1]),
               "r"(corner.at[2]), "r"(corner.at[3]), "h"(right), "h"(down))}

// Drops what lies outside the tensor, and returns once the shared memory is free again.
KF_DEVICE void store_box(const TensorMap* map, Corner corner, SharedOffset from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
      :
      : "l"(map), "r"(shared_address(from)), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]),
        "r"(corner.at[3])
      : "memory");
}

// The inverse of load_transposed_matrices.
KF_DEVICE void store_transposed_matrices(SharedOffset row, Bits<16> bits) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(bits.word[0]), "r"(bits.word[1]), "r"(bits.word[2]),
                 "r"(bits.word[3])
               : "memory");
}

// An operand of a product. Adding 1 moves it by 16 bytes.
KF_DEVICE unsigned long long describe(unsigned long long layout, SharedOffset start) {
  return layout | shared_address(start) % (1 << 18) / 16;
}

KF_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KF_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
KF_DEVICE void wait_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that a sum changes until it is waited for. This keeps its uses after the wait.
KF_DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
KF_DEVICE void pin(unsigned& operand) { asm volatile("" : "+r"(operand)::"memory"); }

// Starts sums = a b + (add ? sums : 0), for 64 rows of `a` and 16 terms. Inline PTX cannot take an array, so
// the generator spells out the operands.
#define KF_MULTIPLY(Element, sums, a, b, add, SHAPE_AND_OPERANDS, ADD_OPERAND, ...)        \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " ADD_OPERAND                                \
               ", 0; wgmma.mma_async.sync.aligned." SHAPE_AND_OPERANDS ", p, 1, 1, 0, 0;}" \
               : __VA_ARGS__                                                               \
               : "l"(a), "l"(b), "r"(static_cast<int>(add)))

#define KF_EIGHT(i)                                                                          \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), "+f"(sums[i + 4]), \
      "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define KF_WEIGH(TYPES)                                                                                   \
  asm volatile("{.reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." TYPES    \
               " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23," \
               "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, p, 1, 1, 1;}"                   \
               : KF_EIGHT(0), KF_EIGHT(8), KF_EIGHT(16), KF_EIGHT(24)                                     \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b))

// Starts sums += a b, where `a` is laid out as for mma_f16, and `b` is 16 rows of 64 columns.
KF_DEVICE void add_weighted_rows(F16, float (&sums)[32], const Bits<16>& a, unsigned long long b) {
  KF_WEIGH("f16.f16");
}
KF_DEVICE void add_weighted_rows(Bf16, float (&sums)[32], const Bits<16>& a, unsigned long long b) {
  KF_WEIGH("bf16.bf16");
}

#endif

}  // namespace kf
