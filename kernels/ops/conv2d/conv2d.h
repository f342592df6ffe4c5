#pragma once

#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/operation.h"

namespace kernfit {

/// Throws InputError as Conv2d::validate does.
OperationPtr make_conv2d(const Conv2d& conv);

OperationPtr parse_conv2d(std::string_view keys);

}  // namespace kernfit
