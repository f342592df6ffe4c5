#pragma once

#include "kernels/ops/epilogue.h"
#include "kernels/ops/workload_keys.h"
#include "kernfit/dtype.h"

namespace kernfit {

/// How an operator that is a GEMM or a convolution computes: the keys `dtype`, `accumulate` and `epilogue`.
struct SumMath {
  DType dtype = DType::F32;
  bool accumulate_f16 = false;
  Epilogue epilogue;

  static SumMath parse(const WorkloadKeys& keys);

  [[nodiscard]] DType accumulator() const { return accumulate_f16 ? DType::F16 : DType::F32; }
  /// The first two keys.
  [[nodiscard]] std::string type_text() const;
  [[nodiscard]] std::string label() const;
};

/// The shape without its epilogue, as Operation::core_workload wants it.
template <class Shape>
std::string text_without_epilogue(Shape shape) {
  shape.math.epilogue = {};
  return shape.text();
}

}  // namespace kernfit
