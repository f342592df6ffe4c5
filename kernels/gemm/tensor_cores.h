#pragma once

#include "kernels/ir/program.h"
#include "kernels/ops/sum_math.h"
#include "kernfit/target.h"

namespace kernfit {

bool has_tensor_cores(DType dtype, const Target& target);

/// Declares that the routine's warps use `mma.sync`.
void use_tensor_cores(DType dtype, Routine& routine);

/// Tensor-core cycles of an SM for this many multiply-adds.
double tensor_cycles(const SumMath& math, const Target& target, double multiply_adds);

}  // namespace kernfit
