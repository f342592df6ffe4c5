#pragma once

#include "kernels/ptx/byte_ptx.cuh"

namespace kf {

__device__ constexpr int min(int left, int right) { return left < right ? left : right; }
__device__ constexpr int max(int left, int right) { return left > right ? left : right; }
__device__ constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }

// An element type says how its values sit in 32-bit words. `pack` takes as many as a word has room for.
struct F32 {
  static constexpr int kBytes = 4;
  static KF_DEVICE float unpack(unsigned word, int) { return __uint_as_float(word); }
  static KF_DEVICE unsigned pack(float value, float, float = 0, float = 0) { return __float_as_uint(value); }
};

struct Tf32 : F32 {};

struct F16 {
  static constexpr int kBytes = 2;
  static KF_DEVICE float unpack(unsigned word, int half) {
    return half_to_float(static_cast<unsigned short>(word >> 16 * half));
  }
  static KF_DEVICE unsigned pack(float low, float high, float = 0, float = 0) {
    return floats_to_halves(low, high);
  }
};

struct Bf16 {
  static constexpr int kBytes = 2;
  static KF_DEVICE float unpack(unsigned word, int half) {
    return __uint_as_float(half == 0 ? word << 16 : word & 0xffff0000u);
  }
  static KF_DEVICE unsigned pack(float low, float high, float = 0, float = 0) {
    return floats_to_bfloats(low, high);
  }
};

template <bool Unsigned>
struct Int8 {
  static constexpr int kBytes = 1;
  // As the low bits of 2^23. The instruction that converts a byte has a quarter of the rate, at best.
  static KF_DEVICE float unpack(unsigned word, int byte) {
    return __uint_as_float(__byte_perm(Unsigned ? word : word ^ 0x80808080u, 0x4b000000u, 0x7650 + byte)) -
           (Unsigned ? 8388608.0f : 8388736.0f);
  }
  static KF_DEVICE unsigned pack(float a, float b, float c = 0, float d = 0) {
    return floats_to_bytes<Unsigned>({a, b, c, d});
  }
};
using I8 = Int8<false>;
using U8 = Int8<true>;

// E4M3.
struct F8 {
  static constexpr int kBytes = 1;
  // Its bits fit a half's, whose exponent has a bias that is 8 larger.
  static KF_DEVICE float unpack(unsigned word, int byte) {
    const unsigned size = word >> 8 * byte & 0x7fu;
    return 256.0f * half_to_float(static_cast<unsigned short>((word >> 8 * byte & 0x80u) << 8 |
                                                              (size == 0x7fu ? 0x7fffu : size << 7)));
  }
  static KF_DEVICE unsigned pack(float a, float b, float c = 0, float d = 0) {
    return floats_to_e4m3({a, b, c, d});
  }
};

// Only accumulators have this type.
struct I32 {};

template <class Element, int Bytes>
KF_DEVICE void to_floats(const Bits<Bytes>& bits, float* values) {
  constexpr int kPerWord = 4 / Element::kBytes;
#pragma unroll
  for (int i = 0; i < Bytes / Element::kBytes; ++i) {
    values[i] = Element::unpack(bits.word[i / kPerWord], i % kPerWord);
  }
}

template <class Element, int Count>
KF_DEVICE Bits<Count * Element::kBytes> from_floats(const float* values) {
  constexpr int kPerWord = 4 / Element::kBytes;
  Bits<Count * Element::kBytes> bits;
#pragma unroll
  for (int i = 0; i < Count; i += kPerWord) {
    bits.word[i / kPerWord] = Element::pack(values[i], values[min(i + 1, Count - 1)],
                                            values[min(i + 2, Count - 1)], values[min(i + 3, Count - 1)]);
  }
  return bits;
}

// Indices are unsigned: one that is out of range may wrap, but is never dereferenced.
template <class Element, class Byte>
KF_DEVICE Byte* element_at(Byte* base, unsigned index) {
  return base + static_cast<unsigned long long>(index) * Element::kBytes;
}

template <int Bytes>
KF_DEVICE Bits<Bytes> load_or_zero(const char* address, bool valid) {
  Bits<Bytes> bits = {};
  if (valid) bits = load_global<Bytes>(address);
  return bits;
}

KF_DEVICE unsigned load_word(const char* buffer, unsigned index) {
  return load_global<4>(buffer + 4ull * index).word[0];
}
KF_DEVICE void store_word(char* buffer, unsigned index, unsigned value) {
  store_global(buffer + 4ull * index, Bits<4>{{value}});
}

// The bits of a ballot that come before this thread's.
KF_DEVICE unsigned lanes_below(unsigned thread) { return (1u << thread % 32) - 1; }

KF_DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

// Combines the values of each aligned group of `Lanes` lanes, and gives every one of them the result.
template <int Lanes, class Combine>
KF_DEVICE float warp_reduce(float value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, shfl_xor(value, distance));
  return value;
}

struct Sum {
  KF_DEVICE float operator()(float left, float right) const { return left + right; }
};

// It ignores a NaN.
struct Max {
  KF_DEVICE float operator()(float left, float right) const { return fmaxf(left, right); }
};

}  // namespace kf
