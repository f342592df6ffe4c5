#pragma once

// What conv2d candidates are checked against. Nothing here knows of schedules or routines.

#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/operation.h"

namespace kernfit::conv2d {

/// The input, weight, bias and residual that the convolution takes, then its output.
std::vector<Buffer> tensors(const Conv2d& conv);

Check check(const Conv2d& conv, CheckKind kind, std::uint32_t seed);
Reference reference(const Conv2d& conv);
double expected(const Conv2d& conv, const Check& check, std::int64_t index);

}  // namespace kernfit::conv2d
