#pragma once

#include "kernels/ptx/ptx.cuh"

// Wrappers for the instructions on 8-bit integers and on E4M3. The second operand of a product is the
// weights, which are always signed.

namespace kf {

KF_DEVICE unsigned max_u16x2(unsigned a, unsigned b) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12 && !defined(KERNFIT_EMULATOR)
  asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return __byte_perm(a << 16 > b << 16 ? a : b, a > b ? a : b, 0x7610);
#endif
}

#ifndef KERNFIT_EMULATOR

template <bool Unsigned>
KF_DEVICE int dp4a(unsigned a, unsigned b, int sum) {
  if (Unsigned) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if (!Unsigned) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

#if __CUDA_ARCH__ >= 800
#define KF_INT8_INSTRUCTIONS(A) "mma.sync.aligned.m16n8k32.row.col.s32." A ".s8.s32" KF_MMA_OPERANDS
#else
#define KF_INT8_QUARTER(A, SUMS, LEFT, RIGHT) \
  "mma.sync.aligned.m8n8k16.row.col.s32." A ".s8.s32 {" SUMS "}, {" LEFT "}, {" RIGHT "}, {" SUMS "};"
#define KF_INT8_INSTRUCTIONS(A)           \
  KF_INT8_QUARTER(A, "%0,%1", "%4", "%8") \
  KF_INT8_QUARTER(A, "%2,%3", "%5", "%8") \
  KF_INT8_QUARTER(A, "%0,%1", "%6", "%9") KF_INT8_QUARTER(A, "%2,%3", "%7", "%9")
#endif
#define KF_MMA_INT8(A)                                         \
  asm(KF_INT8_INSTRUCTIONS(A)                                  \
      : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3]) \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1))

// As mma_f16, over 32 bytes of K. Turing takes four instructions for it.
template <bool Unsigned>
KF_DEVICE void mma_int8(int (&acc)[4], const Bits<16>& a, unsigned b0, unsigned b1) {
  if (Unsigned) KF_MMA_INT8("u8");
  if (!Unsigned) KF_MMA_INT8("s8");
}

#if __CUDA_ARCH__ >= 890

KF_DEVICE void mma_e4m3(float (&acc)[4], const Bits<16>& a, unsigned b0, unsigned b1) {
  KF_MMA_F32("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32" KF_MMA_OPERANDS);
}

#endif
#endif  // KERNFIT_EMULATOR

// These saturate, and round floats to nearest even. The first value becomes the lowest byte.

#define KF_PACK_BYTES(TYPE)                                                                        \
  asm("cvt.pack.sat." TYPE ".s32.b32 %0, %4, %3, 0; cvt.pack.sat." TYPE ".s32.b32 %0, %2, %1, %0;" \
      : "=&r"(word)                                                                                \
      : "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]))

template <bool Unsigned>
KF_DEVICE unsigned integers_to_bytes(const int (&values)[4]) {
  unsigned word = 0;
#if __CUDA_ARCH__ >= 750 && !defined(KERNFIT_EMULATOR)
  if (Unsigned) KF_PACK_BYTES("u8");
  if (!Unsigned) KF_PACK_BYTES("s8");
#else
  constexpr int kLeast = Unsigned ? 0 : -128;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    word |= ((values[i] < kLeast         ? kLeast
              : values[i] > kLeast + 255 ? kLeast + 255
                                         : values[i]) &
             0xffu)
            << 8 * i;
#endif
  return word;
}

// The product, rounded. Beyond 2^22 it is only some integer beyond that. The instruction that converts
// would take the special function unit from the activations, so this reads the bits of a sum whose last place
// is 1.
KF_DEVICE int rounded_product(float value, float factor) {
  constexpr float kRounder = 12582912.0f;
  return __float_as_int(fmaxf(fmaf(value, factor, kRounder), 0.0f)) - __float_as_int(kRounder);
}

template <bool Unsigned>
KF_DEVICE unsigned floats_to_bytes(const float (&values)[4]) {
  return integers_to_bytes<Unsigned>({__float2int_rn(values[0]), __float2int_rn(values[1]),
                                      __float2int_rn(values[2]), __float2int_rn(values[3])});
}

#if __CUDA_ARCH__ >= 890 && !defined(KERNFIT_EMULATOR)

KF_DEVICE unsigned floats_to_e4m3(const float (&values)[4]) {
  unsigned word;
  asm("{.reg .b16 l, h; cvt.rn.satfinite.e4m3x2.f32 l, %2, %1; cvt.rn.satfinite.e4m3x2.f32 h, %4, %3;"
      "mov.b32 %0, {l, h};}"
      : "=r"(word)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return word;
}

#else

KF_DEVICE unsigned floats_to_e4m3(const float (&values)[4]) {
  unsigned word = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float size = fminf(fabsf(values[i]), 448.0f);
    const unsigned bits = __float_as_uint(size) - (120u << 23);
    // The last place of 16384 is that of E4M3's subnormals.
    const unsigned code = size < 0.015625f ? __float_as_uint(size + 16384.0f) & 0xfu
                                           : (bits + 0x7ffffu + (bits >> 20 & 1u)) >> 20;
    word |= (values[i] != values[i] ? 0x7fu : code | (__float_as_uint(values[i]) >> 24 & 0x80u)) << 8 * i;
  }
  return word;
}

#endif

}  // namespace kf
