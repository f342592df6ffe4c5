#pragma once

#include <string_view>

namespace kernfit {

/// Tf32 is stored as F32; tensor cores round it to ten mantissa bits before they multiply. I32 holds indices.
enum class DType { F32, Tf32, F16, Bf16, I32 };

std::string_view to_string(DType dtype);

/// A type to compute in. Also takes the usual other spellings, such as `fp16` and `half`. Throws InputError.
DType parse_dtype(std::string_view text);

constexpr int size_of(DType dtype) { return dtype == DType::F16 || dtype == DType::Bf16 ? 2 : 4; }

}  // namespace kernfit
