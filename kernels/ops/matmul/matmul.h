#pragma once

#include "kernels/gemm/gemm.h"
#include "kernels/ops/operation.h"
#include "kernels/ops/sum_math.h"

namespace kernfit {

/// An input [b, m, k] times weights [b, k, n], to an output [b, m, n].
struct Matmul {
  std::int64_t b = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  /// The input is stored as [b, k, m].
  bool trans_a = false;
  /// The weights are stored as [b, n, k].
  bool trans_b = false;
  /// The weights are a constant, which is laid out for the kernel ahead of time.
  bool packed = true;
  SumMath math;
  /// If not 0, each row of the input is divided by the root of its variance plus this. With weights whose
  /// columns sum to 0, that is a layer norm before the product.
  float row_norm = 0;

  [[nodiscard]] bool takes_row_norm() const {
    return b == 1 && packed && !trans_a && k >= 16 && size_of(math.dtype) == 2 && !math.accumulate_f16 &&
           !math.is_scaled();
  }
  [[nodiscard]] std::string text() const;
};

gemm::Gemm gemm_of(const Matmul& matmul);

// These throw InputError naming the key at fault.
OperationPtr make_matmul(const Matmul& matmul);
OperationPtr parse_matmul(std::string_view text);

}  // namespace kernfit
