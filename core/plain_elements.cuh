#pragma once

// Element access for references and the harness. It is plain integer code, and shares nothing with the
// routines that it checks.

namespace plain {

// The values of kernfit::DType.
enum Type { kF32, kTf32, kF16, kBf16, kI32, kU32, kI8, kU8, kI16, kU16, kI64, kU64, kF64, kBool, kF8 };

// Moves FP16's exponent range onto FP32's, subnormals included.
constexpr float kHalfRebias = 5.192296858534828e33f;  // 2^112

__device__ inline float e4m3(unsigned bits) {
  if (bits % 128 == 127) return __uint_as_float(0x7fc00000u);
  const float size = bits % 128 < 8 ? bits % 8 / 512.0f : ((8 + bits % 8) << bits % 128 / 8) / 1024.0f;
  return bits < 128 ? size : -size;
}

// By bisection, since the codes rise with their values. A tie goes to the even code.
__device__ inline unsigned nearest_e4m3(float value) {
  unsigned code = 0;
  for (unsigned step = 64; step > 0; step /= 2)
    code += code + step < 127 && e4m3(code + step) <= fabsf(value) ? step : 0;
  const float middle = code < 126 ? (e4m3(code) + e4m3(code + 1)) / 2 : fabsf(value) * 2;
  return code + (fabsf(value) > middle || (fabsf(value) == middle && code % 2 == 1)) + (value < 0 ? 128 : 0);
}

__device__ inline float read(const void* buffer, int type, long long index) {
  if (type == kF32 || type == kTf32) return static_cast<const float*>(buffer)[index];
  if (type == kI32) return static_cast<const int*>(buffer)[index];
  if (type == kU8) return static_cast<const unsigned char*>(buffer)[index];
  if (type == kI8) return static_cast<const signed char*>(buffer)[index];
  if (type == kF8) return e4m3(static_cast<const unsigned char*>(buffer)[index]);
  const unsigned bits = static_cast<const unsigned short*>(buffer)[index];
  if (type == kBf16) return __uint_as_float(bits << 16);
  const unsigned moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  return (bits & 0x7c00u) == 0x7c00u ? __uint_as_float(moved | 0x7f800000u)
                                     : __uint_as_float(moved) * kHalfRebias;
}

__device__ inline unsigned round_off(unsigned bits, int places) {
  return (bits + (1u << (places - 1)) - 1 + (bits >> places & 1u)) >> places;
}

// For values that are finite in `type`, and whole if it is an integer. The 8-bit types saturate.
__device__ inline void write(void* buffer, int type, long long index, float value) {
  if (type == kF32 || type == kTf32) {
    static_cast<float*>(buffer)[index] = value;
    return;
  }
  if (type == kU8 || type == kI8 || type == kF8) {
    const float least = type == kI8 ? -128 : 0;
    static_cast<unsigned char*>(buffer)[index] =
        type == kF8 ? nearest_e4m3(value) : static_cast<int>(fminf(fmaxf(value, least), least + 255));
    return;
  }
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000u;
  const unsigned size = type == kBf16 ? round_off(__float_as_uint(fabsf(value)), 16)
                                      : round_off(__float_as_uint(fabsf(value) / kHalfRebias), 13);
  static_cast<unsigned short*>(buffer)[index] = static_cast<unsigned short>(sign | size);
}

}  // namespace plain
