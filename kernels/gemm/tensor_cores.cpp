#include "kernels/gemm/tensor_cores.h"

#include <algorithm>

namespace kernfit {
namespace {

std::int64_t tensor_core_arch(DType dtype) { return dtype == DType::F16 ? 75 : 80; }

}  // namespace

bool has_tensor_cores(DType dtype, const Target& target) {
  return dtype != DType::F32 && target.tensor_lanes > 0 && target.arch >= tensor_core_arch(dtype);
}

void use_tensor_cores(DType dtype, Routine& routine) {
  routine.lanes = 32;
  routine.least_arch = tensor_core_arch(dtype);
  routine.feature = dtype == DType::F16 ? "ldmatrix and mma.sync" : "mma.sync in bf16 and tf32";
}

double tensor_cycles(const SumMath& math, const Target& target, double multiply_adds) {
  // From Hopper on, only wgmma and its successors reach the full rate.
  const double lanes = std::min(static_cast<double>(target.tensor_lanes), 1300.0);
  const bool doubled = math.accumulate_f16 && target.tensor_lanes < 512;
  return multiply_adds * size_of(math.dtype) / (doubled ? 4 : 2) / lanes;
}

}  // namespace kernfit
