#pragma once

#include <string_view>

namespace kernfit {

/// Tf32 is stored as F32; tensor cores round it to ten mantissa bits before they multiply. I32 holds indices.
/// I8, U8 and F8, which is E4M3 without infinities, hold quantised tensors. The rest are for users' kernels,
/// and for a model's inputs and outputs.
enum class DType { F32, Tf32, F16, Bf16, I32, U32, I8, U8, I16, U16, I64, U64, F64, Bool, F8 };

std::string_view to_string(DType dtype);

/// A type to compute in. Also takes the usual other spellings, such as `fp16` and `half`. Throws InputError.
DType parse_dtype(std::string_view text);

constexpr int size_of(DType dtype) {
  if (dtype == DType::I8 || dtype == DType::U8 || dtype == DType::Bool || dtype == DType::F8) return 1;
  if (dtype == DType::F16 || dtype == DType::Bf16 || dtype == DType::I16 || dtype == DType::U16) return 2;
  return dtype >= DType::I64 ? 8 : 4;
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::I32 && dtype <= DType::U64; }

}  // namespace kernfit
