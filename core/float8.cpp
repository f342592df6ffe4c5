#include <algorithm>
#include <cmath>

#include "core/host_tensor.h"

namespace kernfit {
namespace {

constexpr int kSign = 0x80;
constexpr int kNan = 0x7f;
constexpr int kLeastExponent = -6;

}  // namespace

std::uint8_t float8_bits(double value) {
  if (std::isnan(value)) return kNan;
  const double size = std::min(std::abs(value), kLargestFloat8);
  const int exponent = size < std::ldexp(1, kLeastExponent) ? kLeastExponent : std::ilogb(size);
  // The leading bit, and a mantissa that rounds up to 16, carry into the exponent's field.
  const auto mantissa = static_cast<int>(std::nearbyint(std::ldexp(size, 3 - exponent)));
  return static_cast<std::uint8_t>((std::signbit(value) ? kSign : 0) + 8 * (exponent - kLeastExponent) +
                                   mantissa);
}

float float8_value(std::uint8_t bits) {
  if ((bits & kNan) == kNan) return NAN;
  const int field = (bits & kNan) / 8;
  const float size =
      std::ldexp(static_cast<float>(bits % 8 + (field > 0 ? 8 : 0)), std::max(field, 1) + kLeastExponent - 4);
  return (bits & kSign) != 0 ? -size : size;
}

double quantized(double value, DType dtype, double zero_point) {
  if (dtype == DType::F8) return float8_value(float8_bits(value));
  const double least = dtype == DType::I8 ? -128 : 0;
  return std::clamp(std::nearbyint(value) + zero_point, least, least + 255);
}

}  // namespace kernfit
