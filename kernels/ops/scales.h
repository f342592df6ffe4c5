#pragma once

#include "core/check.h"
#include "core/host_tensor.h"
#include "kernels/ops/sum_math.h"

namespace kernfit {

/// The buffer "scales" of a layer with 8-bit tensors, which holds these numbers in this order, as FP32:
///
///     y = epilogue(sum * scale + bias, (residual - residual_zero) * residual_scale)
///     output = saturate(round(y * multiplier) + zero_point)
///
/// The residual's and the output's numbers count only where those are of 8 bits. FP8 has no zero point.
struct Scales {
  static constexpr std::int64_t kScalars = 4;

  double multiplier = 1;
  double zero_point = 0;
  double residual_scale = 1;
  double residual_zero = 0;
  /// For each channel.
  std::vector<double> bias;
  std::vector<double> scale;

  [[nodiscard]] HostTensor tensor() const;
};

/// Data for a sum of `length` products. Scales are powers of two, so integers must match exactly wherever the
/// epilogue is exact. `plain` is the check of the same layer without 8-bit tensors.
Check scaled_check(Check plain, const SumMath& math, std::int64_t channels, std::int64_t length,
                   CheckKind kind);

/// In such a check, the most that an output of this type moves where a few inputs are off by one.
float effect_of_a_step(DType output);

/// All values of an integer type but one, or the values of FP8 up to 1 that are sixteenths.
Fill byte_fill(DType dtype, std::uint32_t seed);

}  // namespace kernfit
