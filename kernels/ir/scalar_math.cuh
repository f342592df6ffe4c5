#pragma once

#include "kernels/ptx/elements.cuh"

// What a printed Expr calls.

namespace kf {

// One element of a tensor in global memory.
template <class Stored>
struct Access {
  union Both {
    Stored value;
    Bits<sizeof(Stored)> bits;
  };
  static KF_DEVICE Stored read(const char* buffer, unsigned index) {
    Both both;
    both.bits = load_global<sizeof(Stored)>(buffer + sizeof(Stored) * index);
    return both.value;
  }
  static KF_DEVICE void write(char* buffer, unsigned index, Stored value) {
    store_global(buffer + sizeof(Stored) * index, Both{value}.bits);
  }
};

template <class Element, class Unsigned>
struct NarrowAccess {
  static KF_DEVICE float read(const char* buffer, unsigned index) {
    return Element::unpack(Access<Unsigned>::read(buffer, index), 0);
  }
  static KF_DEVICE void write(char* buffer, unsigned index, float value) {
    Access<Unsigned>::write(buffer, index, Element::pack(value, value));
  }
};
template <>
struct Access<F16> : NarrowAccess<F16, unsigned short> {};
template <>
struct Access<Bf16> : NarrowAccess<Bf16, unsigned short> {};
template <>
struct Access<F8> : NarrowAccess<F8, unsigned char> {};

// Adjacent elements of a tensor, which are aligned as a whole and move as one.
template <class Stored, int Count>
struct Vector {
  Stored value[Count];

  union Both {
    Stored value[Count];
    Bits<Count * sizeof(Stored)> bits;
  };
  static KF_DEVICE Vector read(const char* buffer, unsigned index) {
    Both both;
    both.bits = load_global<Count * sizeof(Stored)>(buffer + sizeof(Stored) * index);
    Vector vector;
#pragma unroll
    for (int i = 0; i < Count; ++i) vector.value[i] = both.value[i];
    return vector;
  }
  KF_DEVICE void write(char* buffer, unsigned index) const {
    Both both = {};
#pragma unroll
    for (int i = 0; i < Count; ++i) both.value[i] = value[i];
    store_global(buffer + sizeof(Stored) * index, both.bits);
  }
};

template <class Element, int Count>
struct NarrowVector {
  float value[Count];

  static KF_DEVICE NarrowVector read(const char* buffer, unsigned index) {
    NarrowVector vector;
    to_floats<Element>(load_global<Count * Element::kBytes>(element_at<Element>(buffer, index)),
                       vector.value);
    return vector;
  }
  KF_DEVICE void write(char* buffer, unsigned index) const {
    store_global(element_at<Element>(buffer, index), from_floats<Element, Count>(value));
  }
};

template <class Element>
KF_DEVICE float rounded_to(float value) {
  return Element::unpack(Element::pack(value, value), 0);
}

// The bits of a real's integer part. Beyond 64 bits it saturates, and NaN gives 0.
template <class Real>
KF_DEVICE unsigned long long truncated(Real x, bool is_uint64) {
  constexpr Real kLimit = 9223372036854775808.0;
  if (x >= kLimit)
    return !is_uint64 ? ~0ull >> 1 : x >= 2 * kLimit ? ~0ull : static_cast<unsigned long long>(x);
  return x > -kLimit ? static_cast<long long>(x) : x == x ? 1ull << 63 : 0;
}

// Keeps arithmetic on narrow integers out of 16-bit instructions. For sm_90, ptxas 13.0 drops the wrap-around
// of add.s16 and neg.s16 when a comparison follows.
KF_DEVICE unsigned in_32_bits(unsigned value) {
#ifndef KERNFIT_EMULATOR
  asm("" : "+r"(value));
#endif
  return value;
}

// These two propagate NaN.
template <class Number>
KF_DEVICE Number maximum(Number left, Number right) {
  return left > right || left != left ? left : right;
}
template <class Number>
KF_DEVICE Number minimum(Number left, Number right) {
  return left < right || left != left ? left : right;
}

// Dividing by 0 gives 0, and the lowest integer by -1 wraps.
template <class Integer>
KF_DEVICE Integer integer_quotient(Integer left, Integer right) {
  return right == 0 ? 0 : right <= 0 && right + 1 == 0 ? 0ull - left : left / right;
}
template <class Integer>
KF_DEVICE Integer integer_remainder(Integer left, Integer right) {
  return right <= 0 && (right == 0 || right + 1 == 0) ? 0 : left % right;
}

KF_DEVICE float power(float base, float exponent) {
  return exponent == 2.0f ? base * base : powf(base, exponent);
}

KF_DEVICE long long integer_power(long long base, long long exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  unsigned long long result = 1;
  for (unsigned long long factor = base; exponent != 0; exponent /= 2, factor *= factor)
    result *= exponent % 2 != 0 ? factor : 1;
  return result;
}

// For a result that is truncated next: CUDA's pow may leave a whole one two ulps short.
KF_DEVICE double fractional_power(double base, double exponent) {
  const double result = pow(base, exponent);
  const double short_by = rint(result) - result;
  return short_by > 0 && short_by < result * 5e-16 ? rint(result) : result;
}

}  // namespace kf
