#pragma once

// The two 16-bit floats on the host. `dtype` is F16 or Bf16.

#include <cstdint>

#include "kernfit/dtype.h"

namespace kernfit {

/// Rounds once, to nearest even. What is too large becomes an infinity, and NaN stays NaN.
std::uint16_t float16_bits(DType dtype, double value);
float float16_value(DType dtype, std::uint16_t bits);

}  // namespace kernfit
