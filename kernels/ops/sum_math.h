#pragma once

#include "kernels/ops/epilogue.h"
#include "kernels/ops/workload_keys.h"
#include "kernfit/dtype.h"

namespace kernfit {

constexpr std::int64_t kLongestIntegerSum = INT32_MAX / (255 * 128);

/// How an operator that is a GEMM or a convolution computes: the keys `dtype`, `accumulate`, `output`,
/// `residual` and `epilogue`.
struct SumMath {
  DType dtype = DType::F32;
  bool accumulate_f16 = false;
  Epilogue epilogue;
  /// Where it differs from `dtype`, which needs one of the two to be of 8 bits.
  std::optional<DType> output;
  /// Where it differs from the output's, which must then be of 8 bits.
  std::optional<DType> residual;

  static SumMath parse(const WorkloadKeys& keys);

  /// Whether it has 8-bit tensors, and so takes the buffer "scales" in place of "bias".
  [[nodiscard]] bool is_scaled() const { return size_of(dtype) == 1 || size_of(output_type()) == 1; }
  [[nodiscard]] DType weight_type() const { return dtype == DType::U8 ? DType::I8 : dtype; }
  [[nodiscard]] DType output_type() const { return output.value_or(dtype); }
  [[nodiscard]] DType residual_type() const { return residual.value_or(output_type()); }
  [[nodiscard]] DType accumulator() const {
    return is_integer(dtype) ? DType::I32 : accumulate_f16 ? DType::F16 : DType::F32;
  }
  /// Throws InputError where a sum of `length` products could overflow its accumulator.
  void require_room(std::int64_t length) const;
  /// All keys but the epilogue.
  [[nodiscard]] std::string type_text() const;
  [[nodiscard]] std::string label() const;
};

/// The shape without its epilogue, as Operation::core_workload wants it.
template <class Shape>
std::string text_without_epilogue(Shape shape) {
  shape.math.epilogue = {};
  shape.math.residual.reset();
  return shape.text();
}

}  // namespace kernfit
