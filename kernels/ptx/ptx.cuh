#pragma once

// Named wrappers for every memory access and every PTX instruction that routines use. The emulator supplies a
// host twin of each, which checks bounds and alignment. Device code keeps to C++14 and includes no toolkit
// header, so that NVRTC 10 can build it.

#define KF_DEVICE __device__ __forceinline__

namespace kf {

// Raw data that moves in one instruction.
template <int Bytes>
struct alignas(Bytes) Bits {
  unsigned word[Bytes / 4];
};

template <>
struct Bits<2> {
  unsigned short word[1];
};

template <>
struct Bits<1> {
  unsigned char word[1];
};

// A place in the block's dynamic shared memory, in bytes from its start.
using SharedOffset = unsigned;

constexpr bool kHasCpAsync = __CUDA_ARCH__ >= 800;

#ifdef KERNFIT_EMULATOR
#define KF_POINTER "+r"
#else
#define KF_POINTER "+l"

// The built-in type that moves as many bytes. Only the types of these are used.
__device__ unsigned char register_for(Bits<1>);
__device__ unsigned short register_for(Bits<2>);
__device__ unsigned register_for(Bits<4>);
__device__ uint2 register_for(Bits<8>);
__device__ uint4 register_for(Bits<16>);
template <int Bytes>
using Register = decltype(register_for(Bits<Bytes>()));

template <int Bytes>
KF_DEVICE Register<Bytes>& as_register(Bits<Bytes>& bits) {
  return *reinterpret_cast<Register<Bytes>*>(&bits);
}

#if __CUDA_ARCH__ >= 900

// With programmatic dependent launch, a kernel may start while those before it still run. This returns once
// they are done and their writes are visible.
KF_DEVICE void griddep_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
// The next kernel may start once every block of this one has called this.
KF_DEVICE void griddep_launch_dependents() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

// Asks L2 for this block's share of `size` units of 256 bytes, which start `offset` units after `base`.
KF_DEVICE void prefetch_share(const char* base, int offset, unsigned size) {
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  const unsigned each = (size + blocks - 1) / blocks;
  const unsigned first = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * each;
  if (first >= size) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(base + 256ll * offset + 256ll * first),
               "r"(256 * (each < size - first ? each : size - first)));
}

// Ordinary loads: the compiler would move read-only ones ahead of the wait.
#define KF_READ_ONLY ""
KF_DEVICE void load_into(unsigned char& value, const char* address) {
  unsigned word;
  asm volatile("ld.global.u8 %0, [%1];" : "=r"(word) : "l"(address));
  value = word;
}
KF_DEVICE void load_into(unsigned short& value, const char* address) {
  asm volatile("ld.global.u16 %0, [%1];" : "=h"(value) : "l"(address));
}
KF_DEVICE void load_into(unsigned& value, const char* address) {
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(address));
}
KF_DEVICE void load_into(uint2& value, const char* address) {
  asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(value.x), "=r"(value.y) : "l"(address));
}
KF_DEVICE void load_into(uint4& value, const char* address) {
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address));
}

#else

#define KF_READ_ONLY ".nc"
template <class Value>
KF_DEVICE void load_into(Value& value, const char* address) {
  value = __ldg(reinterpret_cast<const Value*>(address));
}

#endif

// For data that no thread of this launch writes.
template <int Bytes>
KF_DEVICE Bits<Bytes> load_global(const char* address) {
  Bits<Bytes> bits;
  load_into(as_register(bits), address);
  return bits;
}

// Two bytes in a register of their own, or zeros unless `valid`. Maxwell takes two more instructions to keep
// them in half a register.
KF_DEVICE unsigned load_global_u16(const char* address, bool valid) {
  unsigned word = 0;
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global" KF_READ_ONLY ".u16 %0, [%1];}"
               : "+r"(word)
               : "l"(address), "r"(static_cast<int>(valid)));
  return word;
}

// For data that another block of this launch wrote: it bypasses L1. Gives zeros unless `valid`.
KF_DEVICE Bits<16> load_global_cg(const char* address, bool valid) {
  Bits<16> bits = {};
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];}"
               : "+r"(bits.word[0]), "+r"(bits.word[1]), "+r"(bits.word[2]), "+r"(bits.word[3])
               : "l"(address), "r"(static_cast<int>(valid))
               : "memory");
  return bits;
}

template <int Bytes>
KF_DEVICE void store_global(char* address, Bits<Bytes> bits) {
  *reinterpret_cast<Register<Bytes>*>(address) = as_register(bits);
}

KF_DEVICE char* shared_memory() {
  extern __shared__ __align__(128) char pool[];
  return pool;
}

template <int Bytes>
KF_DEVICE Bits<Bytes> load_shared(SharedOffset offset) {
  Bits<Bytes> bits;
  as_register(bits) = *reinterpret_cast<const Register<Bytes>*>(shared_memory() + offset);
  return bits;
}

template <int Bytes>
KF_DEVICE void store_shared(SharedOffset offset, Bits<Bytes> bits) {
  *reinterpret_cast<Register<Bytes>*>(shared_memory() + offset) = as_register(bits);
}

// Increments the counter, wrapping to 0 after `last`, and returns its old value. What a caller wrote before
// is visible to every later caller.
KF_DEVICE unsigned atomic_inc_acq_rel(unsigned* counter, unsigned last) {
#if __CUDA_ARCH__ >= 700
  unsigned before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(last)
               : "memory");
#else
  __threadfence();
  const unsigned before = atomicInc(counter, last);
  __threadfence();
#endif
  return before;
}

// Each of these adds to a counter, and returns its old value.
KF_DEVICE unsigned atomic_add_one(char* counter) {
  return atomicAdd(reinterpret_cast<unsigned*>(counter), 1u);
}
KF_DEVICE unsigned atomic_add_shared(SharedOffset counter, unsigned count) {
  return atomicAdd(reinterpret_cast<unsigned*>(shared_memory() + counter), count);
}

KF_DEVICE void atomic_max(char* address, int value) { atomicMax(reinterpret_cast<int*>(address), value); }

// What was written before this is visible to a block that reads the value with load_acquire.
KF_DEVICE void store_release(char* address, Bits<8> bits) {
  const unsigned long long value = 1ull * bits.word[1] << 32 | bits.word[0];
#if __CUDA_ARCH__ >= 700
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
#else
  __threadfence();
  *reinterpret_cast<volatile unsigned long long*>(address) = value;
#endif
}

KF_DEVICE Bits<8> load_acquire(const char* address) {
  unsigned long long value;
#if __CUDA_ARCH__ >= 700
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
#else
  value = *reinterpret_cast<const volatile unsigned long long*>(address);
  __threadfence();
#endif
  return {{static_cast<unsigned>(value), static_cast<unsigned>(value >> 32)}};
}

// These are for all 32 lanes of a warp together.
KF_DEVICE void syncwarp() { __syncwarp(); }
KF_DEVICE unsigned ballot(bool vote) { return __ballot_sync(~0u, vote); }
KF_DEVICE unsigned shfl(unsigned value, unsigned lane) { return __shfl_sync(~0u, value, lane); }
KF_DEVICE float shfl_xor(float value, int distance) { return __shfl_xor_sync(~0u, value, distance); }

KF_DEVICE unsigned redux_add(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0u, value);
#else
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
#endif
}

KF_DEVICE float exp2(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

KF_DEVICE float half_to_float(unsigned short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

KF_DEVICE unsigned floats_to_halves(float low, float high) {
  unsigned pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

KF_DEVICE unsigned fma_f16x2(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

// One half of a pair, twice. HFMA2 does this to its operands for nothing.
KF_DEVICE unsigned broadcast_half(unsigned pair, int half) {
  if (half == 0) asm("{.reg .b16 l, h; mov.b32 {l, h}, %0; mov.b32 %0, {l, l};}" : "+r"(pair));
  if (half == 1) asm("{.reg .b16 l, h; mov.b32 {l, h}, %0; mov.b32 %0, {h, h};}" : "+r"(pair));
  return pair;
}

#if __CUDA_ARCH__ >= 700

#define KF_MMA_M8N8K4(B_LAYOUT)                                                                        \
  asm("mma.sync.aligned.m8n8k4.row." B_LAYOUT                                                          \
      ".f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, "                                          \
      "{%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"                                                          \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]) \
      : "r"(a0), "r"(a1), "r"(b0), "r"(b1))

// Lanes 4q to 4q + 3 and those 16 above them are a quad pair. Its i-th lane gives row i of A and column i of
// B.
KF_DEVICE void mma_m8n8k4(float (&d)[8], unsigned a0, unsigned a1, unsigned b0, unsigned b1) {
  KF_MMA_M8N8K4("col");
}

// The same, but its i-th lane gives row i % 4 of B, in the four columns from i / 4 * 4 on.
KF_DEVICE void mma_m8n8k4_rows(float (&d)[8], unsigned a0, unsigned a1, unsigned b0, unsigned b1) {
  KF_MMA_M8N8K4("row");
}

#endif
#if __CUDA_ARCH__ >= 750

KF_DEVICE unsigned shared_address(SharedOffset offset) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared_memory())) + offset;
}

// Four matrices of 8 rows by 16 bytes. Lane i names row i % 8 of matrix i / 8, and receives word i % 4 of row
// i / 4 of each.
KF_DEVICE Bits<16> ldmatrix(SharedOffset row) {
  Bits<16> bits;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.word[0]), "=r"(bits.word[1]), "=r"(bits.word[2]), "=r"(bits.word[3])
               : "r"(shared_address(row))
               : "memory");
  return bits;
}

// The same, with each matrix of 2-byte elements transposed.
KF_DEVICE Bits<16> ldmatrix_trans(SharedOffset row) {
  Bits<16> bits;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.word[0]), "=r"(bits.word[1]), "=r"(bits.word[2]), "=r"(bits.word[3])
               : "r"(shared_address(row))
               : "memory");
  return bits;
}

#define KF_MMA_F32(PTX)                                        \
  asm(PTX                                                      \
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3]) \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1))
#define KF_MMA_OPERANDS " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"

// Each mma_* accumulates a tile of 16 by 8 over 32 bytes of K. Turing takes two instructions for it.
KF_DEVICE void mma_f16(float (&acc)[4], const Bits<16>& a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  KF_MMA_F32("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" KF_MMA_OPERANDS);
#else
  KF_MMA_F32(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};");
#endif
}

KF_DEVICE void mma_f16_acc_f16(unsigned (&acc)[2], const Bits<16>& a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%6}, {%0,%1};"
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%4,%5}, {%7}, {%0,%1};"
#endif
      : "+r"(acc[0]), "+r"(acc[1])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1));
}

#endif
#if __CUDA_ARCH__ >= 800

KF_DEVICE void mma_bf16(float (&acc)[4], const Bits<16>& a, unsigned b0, unsigned b1) {
  KF_MMA_F32("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" KF_MMA_OPERANDS);
}

KF_DEVICE void mma_tf32(float (&acc)[4], const Bits<16>& a, unsigned b0, unsigned b1) {
  KF_MMA_F32("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" KF_MMA_OPERANDS);
}

// Tensor cores would otherwise cut the low bits off, which biases every result towards zero.
KF_DEVICE unsigned round_to_tf32(unsigned value) {
  unsigned rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(value)));
  return rounded;
}

KF_DEVICE unsigned floats_to_bfloats(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// Unlike fmaxf and fminf, these leave a NaN a NaN.
KF_DEVICE float max_nan(float x, float bound) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
}

KF_DEVICE float min_nan(float x, float bound) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
}

// Starts a copy into shared memory: of zeros unless `valid`, and none at all unless `wanted`. Both are
// predicates, not branches, so that the compiler can spread copies among the arithmetic.
template <int Bytes>
KF_DEVICE void cp_async(SharedOffset to, const char* from, bool valid, bool wanted) {
  const unsigned address = shared_address(to);
  const int size = valid ? Bytes : 0;
  if (Bytes == 16) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %2;}"
                 :
                 : "r"(address), "l"(from), "r"(size), "r"(static_cast<int>(wanted))
                 : "memory");
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.ca.shared.global [%0], [%1], %4, %2;}"
                 :
                 : "r"(address), "l"(from), "r"(size), "r"(static_cast<int>(wanted)), "n"(Bytes == 8 ? 8 : 4)
                 : "memory");
  }
}

KF_DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's committed groups are still on their way.
template <int Pending>
KF_DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

#endif
#endif  // KERNFIT_EMULATOR

#if __CUDA_ARCH__ < 800

// Never reached: C++14 has no `if constexpr` to leave the calls out.
template <int Bytes>
KF_DEVICE void cp_async(SharedOffset, const char*, bool, bool) {}
KF_DEVICE void cp_async_commit() {}
template <int Pending>
KF_DEVICE void cp_async_wait() {}

#endif
#if __CUDA_ARCH__ < 900 || defined(KERNFIT_EMULATOR)

KF_DEVICE void griddep_wait() {}
KF_DEVICE void griddep_launch_dependents() {}
KF_DEVICE void prefetch_share(const char*, int, unsigned) {}

#endif
#if __CUDA_ARCH__ < 800 || defined(KERNFIT_EMULATOR)

KF_DEVICE float max_nan(float x, float bound) { return x < bound ? bound : x; }
KF_DEVICE float min_nan(float x, float bound) { return x > bound ? bound : x; }

KF_DEVICE unsigned float_to_bfloat(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

KF_DEVICE unsigned floats_to_bfloats(float low, float high) {
  return float_to_bfloat(low) | float_to_bfloat(high) << 16;
}

#endif

}  // namespace kf
