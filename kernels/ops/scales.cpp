#include "kernels/ops/scales.h"

#include <cmath>

#include "kernels/ops/references.h"

namespace kernfit {
namespace {

double mean_square(const Fill& fill) {
  return std::pow(fill.magnitude * static_cast<double>(fill.scale), 2) / 3 + std::pow(fill.offset, 2);
}

double multiplier_for(DType output) { return is_integer(output) ? 32 : size_of(output) == 1 ? 4 : 1; }

Tolerance tolerance_of(const SumMath& math, Tolerance plain, CheckKind kind, double multiplier) {
  const bool sums_exactly = kind == CheckKind::Exact || is_integer(math.dtype);
  // Tensor cores keep about 14 bits of a sum of FP8 products.
  if (math.dtype == DType::F8 && !sums_exactly) plain.absolute *= 512;
  if (size_of(math.output_type()) > 1)
    return {plain.absolute + 1e-5F, last_places(math.output_type()) + 1e-5F};
  if (sums_exactly && math.epilogue.is_exact()) return {};
  // A value may round the other way.
  const auto absolute = static_cast<float>(4 * plain.absolute * multiplier);
  return is_integer(math.output_type()) ? Tolerance{1 + absolute} : Tolerance{0x1p-9F + absolute, 0.125F};
}

}  // namespace

HostTensor Scales::tensor() const {
  HostTensor all{DType::F32, {kScalars + std::ssize(bias) + std::ssize(scale)}};
  for (const auto& numbers :
       {std::vector{multiplier, zero_point, residual_scale, residual_zero}, bias, scale}) {
    for (const double number : numbers) all.append(number);
  }
  return all;
}

float effect_of_a_step(DType output) { return static_cast<float>(multiplier_for(output) / 16); }

Fill byte_fill(DType dtype, std::uint32_t seed) {
  return dtype == DType::F8 ? Fill{seed, 16, 0x1p-4F} : Fill{seed, 127, 1, dtype == DType::U8 ? 128.0 : 0.0};
}

Check scaled_check(Check plain, const SumMath& math, std::int64_t channels, std::int64_t length,
                   CheckKind kind) {
  Check check = std::move(plain);
  const std::uint32_t seed = check.fills.extract("scales").mapped().seed;
  Fill& input = check.fills.at("input");
  Fill& weight = check.fills.at("weight");
  if (size_of(math.dtype) == 1) {
    const bool is_small = kind == CheckKind::Exact;
    input = is_small ? Fill{input.seed, 2, 1, math.dtype == DType::U8 ? 2.0 : 0.0}
                     : byte_fill(math.dtype, input.seed);
    weight = is_small ? Fill{weight.seed, 2} : byte_fill(math.weight_type(), weight.seed);
  }
  if (math.epilogue.has_residual() && size_of(math.residual_type()) == 1)
    check.fills["residual"] = byte_fill(math.residual_type(), check.fills["residual"].seed);

  Scales scales{multiplier_for(math.output_type()), math.output_type() == DType::U8 ? 37.0 : -3.0, 0.5};
  if (is_integer(math.residual_type()))
    std::tie(scales.residual_scale, scales.residual_zero) = std::pair(0x1p-6, 5.0);
  // This brings sums near 1, where no activation saturates.
  const int exponent =
      -std::ilogb(mean_square(input) * mean_square(weight) * static_cast<double>(length)) / 2;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    scales.bias.push_back(Fill{seed, 8, 0.125F}.at(channel));
    scales.scale.push_back(std::ldexp(1, exponent - 1 + static_cast<int>(Fill{~seed}.at(channel))));
  }
  check.contents["scales"] = scales.tensor().bytes;
  check.tolerance = tolerance_of(math, check.tolerance, kind, scales.multiplier);
  return check;
}

}  // namespace kernfit
