#include <Eigen/Core>
#include <bit>
#include <cmath>

#include "core/host_tensor.h"

namespace kernfit {

using Eigen::numext::bit_cast;

std::uint16_t float16_bits(DType dtype, double value) {
  // Eigen converts from float. Rounding to the odd float on the way keeps a near tie from becoming a tie.
  auto single = static_cast<float>(value);
  if (single != value && std::bit_cast<std::uint32_t>(single) % 2 == 0)
    single = std::nextafter(single, value > single ? INFINITY : -INFINITY);
  return dtype == DType::F16 ? bit_cast<std::uint16_t>(Eigen::half(single))
                             : bit_cast<std::uint16_t>(Eigen::bfloat16(single));
}

float float16_value(DType dtype, std::uint16_t bits) {
  return dtype == DType::F16 ? static_cast<float>(bit_cast<Eigen::half>(bits))
                             : static_cast<float>(bit_cast<Eigen::bfloat16>(bits));
}

}  // namespace kernfit
