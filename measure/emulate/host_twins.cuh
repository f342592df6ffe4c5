#pragma once

// Makes emitted CUDA compile as host C++: CUDA's keywords and built-ins, and a twin of each wrapper in
// kernels/ptx/ptx.cuh and byte_ptx.cuh. It includes no C++ header, since those would double the time to
// compile.

// This selects the C library's own math.h, without the <cmath> that libstdc++ puts around it.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

#include "measure/emulate/host_abi.h"

#define KERNFIT_EMULATOR
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

static kernfit::emulate::Host* host;
#define threadIdx (host->thread)
#define blockIdx (host->block)
#define blockDim (host->block_size)
#define gridDim (host->grid_size)

#define __expf expf
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

inline void __syncthreads() { host->barrier(false); }
inline int __syncthreads_or(int vote) { return host->barrier(vote != 0); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline int __float2int_rn(float value) {
  return value != value
             ? 0
             : static_cast<int>(__builtin_fmin(__builtin_fmax(__builtin_rint(value), -0x1p31), 0x1p31 - 1));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned word = 0;
  for (int i = 0; i < 4; ++i)
    word |= ((1ull * high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return word;
}
inline float __fdividef(float dividend, float divisor) { return dividend / divisor; }

inline float __fadd_rn(float left, float right) { return left + right; }
inline float __fsub_rn(float left, float right) { return left - right; }
inline float __fmul_rn(float left, float right) { return left * right; }
inline float __fdiv_rn(float left, float right) { return left / right; }
inline float rsqrtf(float value) { return 1.0f / sqrtf(value); }

// Threads take turns, so plain updates are atomic.
inline void atomicAdd(unsigned long long* sum, unsigned long long value) { *sum += value; }
inline void atomicMax(unsigned long long* most, unsigned long long value) {
  *most = value > *most ? value : *most;
}

// An argument's bytes need not be aligned for its type.
template <class Value>
Value argument(const void* bytes) {
  Value value;
  __builtin_memcpy(&value, bytes, sizeof value);
  return value;
}

template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void** arguments) {
  // Braces evaluate from left to right; a call's arguments need not.
  struct Caller {
    Caller(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  Caller{kernel, argument<Parameters>(*arguments++)...};
}

#define KERNFIT_EXPORT(kernel, ...)                           \
  extern "C" __attribute__((visibility("default")))           \
  const kernfit::emulate::Kernel kernfit_kernel_##kernel = {  \
      [](kernfit::emulate::Host* running, void** arguments) { \
        host = running;                                       \
        call_kernel(kernel, arguments);                       \
      },                                                      \
      {__VA_ARGS__}};

namespace kf {

using kernfit::emulate::kExchangeWords;
using kernfit::emulate::Queue;

template <class Work>
void defer(Queue queue, Work work) {
  kernfit::emulate::Deferred deferred{[](const void* captures) { (*static_cast<const Work*>(captures))(); }};
  static_assert(sizeof work <= sizeof deferred.captures, "");
  __builtin_memcpy(deferred.captures, &work, sizeof work);
  host->defer(queue, deferred);
}

template <int Bytes>
struct Bits;

template <int Bytes>
Bits<Bytes> load_global(const char* address) {
  return *reinterpret_cast<Bits<Bytes>*>(host->global(address, Bytes));
}

inline unsigned load_global_u16(const char* address, bool valid) {
  return valid ? *reinterpret_cast<unsigned short*>(host->global(address, 2)) : 0;
}

template <int Bytes = 16>
Bits<Bytes> load_global_cg(const char* address, bool valid) {
  return valid ? load_global<Bytes>(address) : Bits<Bytes>{};
}

template <int Bytes>
void store_global(char* address, Bits<Bytes> bits) {
  *reinterpret_cast<Bits<Bytes>*>(host->global(address, Bytes)) = bits;
}

template <int Bytes>
Bits<Bytes> load_shared(unsigned offset) {
  return *reinterpret_cast<Bits<Bytes>*>(host->shared(offset, Bytes));
}

template <int Bytes>
void store_shared(unsigned offset, Bits<Bytes> bits) {
  *reinterpret_cast<Bits<Bytes>*>(host->shared(offset, Bytes)) = bits;
}

inline unsigned atomic_inc_acq_rel(unsigned* address, unsigned last) {
  unsigned& counter = *reinterpret_cast<unsigned*>(host->global(address, 4));
  const unsigned before = counter;
  counter = before >= last ? 0 : before + 1;
  return before;
}

inline unsigned atomic_add_one(char* counter) {
  return (*reinterpret_cast<unsigned*>(host->global(counter, 4)))++;
}
inline void atomic_max(char* address, int value) {
  int& most = *reinterpret_cast<int*>(host->global(address, 4));
  most = value > most ? value : most;
}
inline unsigned atomic_add_shared(unsigned counter, unsigned count) {
  return (*reinterpret_cast<unsigned*>(host->shared(counter, 4)) += count) - count;
}

template <int Bytes>
void store_release(char* address, Bits<Bytes> bits) {
  store_global(address, bits);
}

template <int Bytes = 8>
Bits<Bytes> load_acquire(const char* address) {
  return load_global<Bytes>(address);
}

inline unsigned shfl(unsigned value, unsigned lane) {
  return host->exchange(&value, 4)[lane % 32 * kExchangeWords];
}
inline float shfl_xor(float value, int distance) {
  return __uint_as_float(shfl(__float_as_uint(value), host->lane ^ distance));
}
inline void syncwarp() { shfl(0, 0); }

inline unsigned ballot(bool vote) {
  const unsigned mine = vote;
  const unsigned* votes = host->exchange(&mine, 4);
  unsigned all = 0;
  for (unsigned lane = 0; lane < 32; ++lane) all |= votes[lane * kExchangeWords] << lane;
  return all;
}

inline unsigned redux_add(unsigned value) {
  const unsigned* values = host->exchange(&value, 4);
  unsigned sum = 0;
  for (unsigned lane = 0; lane < 32; ++lane) sum += values[lane * kExchangeWords];
  return sum;
}

inline float exp2(float exponent) { return __builtin_exp2f(exponent); }

// The library's conversion would take most of an MMA's time.
inline float half_to_float(unsigned short half) {
  if ((half & 0x7c00) == 0x7c00 || (half & 0x7c00) == 0 && (half & 0x3ff) != 0)
    return __builtin_bit_cast(_Float16, half);
  return __uint_as_float((half & 0x8000u) << 16 | (half & 0x7fffu) << 13) * 5.192296858534828e33f;
}

inline unsigned floats_to_halves(float low, float high) {
  const unsigned upper = __builtin_bit_cast(unsigned short, static_cast<_Float16>(high));
  return upper << 16 | __builtin_bit_cast(unsigned short, static_cast<_Float16>(low));
}

// The product of two halves is exact in a float.
inline unsigned fma_f16x2(unsigned a, unsigned b, unsigned c) {
  return floats_to_halves(half_to_float(a) * half_to_float(b) + half_to_float(c),
                          half_to_float(a >> 16) * half_to_float(b >> 16) + half_to_float(c >> 16));
}

inline unsigned broadcast_half(unsigned pair, int half) { return (pair >> 16 * half & 0xffffu) * 0x10001u; }

inline void mma_m8n8k4(float (&acc)[8], unsigned a0, unsigned a1, unsigned b0, unsigned b1,
                       bool b_in_rows = false) {
  const unsigned words[] = {a0, a1, b0, b1};
  float mine[8];
  for (int i = 0; i < 8; ++i) mine[i] = half_to_float(words[i / 2] >> i % 2 * 16);
  const float* all = reinterpret_cast<const float*>(host->exchange(mine, sizeof mine));
  const unsigned lane = host->lane;
  const auto of_quad_pair = [&](unsigned i) {
    return all + ((lane & 12) + i % 4 + i / 4 * 16) * kExchangeWords;
  };
  for (unsigned i = 0; i < 8; ++i) {
    const float* row = of_quad_pair((lane & 1) + (i & 2) + lane / 16 * 4);
    const unsigned column = (i & 5) + (lane & 2);
    for (int k = 0; k < 4; ++k)
      acc[i] += row[k] *
                (b_in_rows ? of_quad_pair(column / 4 * 4 + k)[4 + column % 4] : of_quad_pair(column)[4 + k]);
  }
}

inline void mma_m8n8k4_rows(float (&acc)[8], unsigned a0, unsigned a1, unsigned b0, unsigned b1) {
  mma_m8n8k4(acc, a0, a1, b0, b1, true);
}

template <int Bytes = 16>
Bits<Bytes> ldmatrix(unsigned row) {
  const unsigned* rows = host->exchange(host->shared(row, 16), 16);
  Bits<Bytes> bits;
  for (unsigned i = 0; i < 4; ++i)
    bits.word[i] = rows[(8 * i + host->lane / 4) * kExchangeWords + host->lane % 4];
  return bits;
}

template <int Bytes = 16>
Bits<Bytes> ldmatrix_trans(unsigned row) {
  const unsigned* rows = host->exchange(host->shared(row, 16), 16);
  const auto element = [&](unsigned of_row) {
    return rows[of_row * kExchangeWords + host->lane / 8] >> host->lane / 4 % 2 * 16 & 0xffffu;
  };
  Bits<Bytes> bits;
  for (unsigned i = 0; i < 4; ++i)
    bits.word[i] = element(8 * i + host->lane % 4 * 2) | element(8 * i + host->lane % 4 * 2 + 1) << 16;
  return bits;
}

// Lane 4g + t holds word t of each 16-byte half of A's rows g and g + 8, and of B's column g. `decode` gives
// the two values of a word.
template <class Decode>
void emulate_mma(float (&acc)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Decode decode) {
  const unsigned words[] = {a[0], a[1], a[2], a[3], b0, b1};
  float mine[kExchangeWords];
  for (int i = 0; i < kExchangeWords; ++i) mine[i] = decode(words[i / 2], i % 2);
  const float* all = reinterpret_cast<const float*>(host->exchange(mine, sizeof mine));
  for (unsigned out = 0; out < 4; ++out) {
    for (unsigned t = 0; t < 4; ++t) {
      const float* row = all + (host->lane / 4 * 4 + t) * kExchangeWords + out / 2 * 2;
      const float* column = all + ((host->lane % 4 * 2 + out % 2) * 4 + t) * kExchangeWords + 8;
      acc[out] += row[0] * column[0] + row[1] * column[1] + row[4] * column[2] + row[5] * column[3];
    }
  }
}

template <class A>
void mma_f16(float (&acc)[4], const A& a, unsigned b0, unsigned b1) {
  emulate_mma(acc, a.word, b0, b1, [](unsigned word, int half) { return half_to_float(word >> 16 * half); });
}

template <class A>
void mma_f16_acc_f16(unsigned (&pairs)[2], const A& a, unsigned b0, unsigned b1) {
  float acc[4];
  for (int i = 0; i < 4; ++i) acc[i] = half_to_float(pairs[i / 2] >> i % 2 * 16);
  mma_f16(acc, a, b0, b1);
  for (int i = 0; i < 2; ++i) pairs[i] = floats_to_halves(acc[2 * i], acc[2 * i + 1]);
}

template <bool Unsigned>
int dp4a(unsigned a, unsigned b, int sum) {
  for (int i = 0; i < 32; i += 8)
    sum += (Unsigned ? static_cast<unsigned char>(a >> i) : static_cast<signed char>(a >> i)) *
           static_cast<signed char>(b >> i);
  return sum;
}

// The lanes hold what they do in emulate_mma. `dot` adds the product of two words to a sum.
template <class Sum, class Dot>
void emulate_byte_mma(Sum (&acc)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Dot dot) {
  const unsigned words[] = {a[0], a[1], a[2], a[3], b0, b1};
  const unsigned* all = host->exchange(words, sizeof words);
  for (unsigned out = 0; out < 4; ++out) {
    for (unsigned t = 0; t < 4; ++t) {
      const unsigned* row = all + (host->lane / 4 * 4 + t) * kExchangeWords + out / 2;
      const unsigned* column = all + ((host->lane % 4 * 2 + out % 2) * 4 + t) * kExchangeWords + 4;
      acc[out] = dot(row[2], column[1], dot(row[0], column[0], acc[out]));
    }
  }
}

template <bool Unsigned, class A>
void mma_int8(int (&acc)[4], const A& a, unsigned b0, unsigned b1) {
  emulate_byte_mma(acc, a.word, b0, b1, dp4a<Unsigned>);
}

template <class A>
void mma_e4m3(float (&acc)[4], const A& a, unsigned b0, unsigned b1) {
  emulate_byte_mma(acc, a.word, b0, b1, [](unsigned left, unsigned right, float sum) {
    const auto value = [](unsigned byte) {
      return byte % 128 == 127 ? NAN : __uint_as_float((byte & 0x80) << 24 | (byte & 0x7f) << 20) * 0x1p120f;
    };
    for (int i = 0; i < 32; i += 8) sum += value(left >> i & 0xff) * value(right >> i & 0xff);
    return sum;
  });
}

#if __CUDA_ARCH__ >= 800

template <class A>
void mma_bf16(float (&acc)[4], const A& a, unsigned b0, unsigned b1) {
  emulate_mma(acc, a.word, b0, b1,
              [](unsigned word, int half) { return __uint_as_float(word >> 16 * half << 16); });
}

template <class A>
void mma_tf32(float (&acc)[4], const A& a, unsigned b0, unsigned b1) {
  emulate_mma(acc, a.word, b0, b1,
              [](unsigned word, int half) { return half == 0 ? __uint_as_float(word & ~0x1fffu) : 0.0f; });
}

inline unsigned round_to_tf32(unsigned value) { return (value + 0x1000u) & ~0x1fffu; }

template <int Bytes>
void cp_async(unsigned to, const char* from, bool valid, bool wanted) {
  if (!wanted) return;
  char* const place = host->shared(to, Bytes);
  if (valid) host->global(from, Bytes);
  // It holds poison until it is waited for.
  __builtin_memset(place, 0xff, Bytes);
  defer(Queue::CpAsync,
        [=] { valid ? __builtin_memcpy(place, from, Bytes) : __builtin_memset(place, 0, Bytes); });
}

inline void cp_async_commit() { host->commit(Queue::CpAsync); }

template <int Pending>
void cp_async_wait() {
  host->finish(Queue::CpAsync, Pending);
}

#endif

}  // namespace kf
