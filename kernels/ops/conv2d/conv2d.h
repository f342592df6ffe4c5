#pragma once

#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/operation.h"

namespace kernfit {

/// Throws InputError as Conv2d::validate does.
OperationPtr make_conv2d(const Conv2d& conv);

OperationPtr parse_conv2d(std::string_view keys);

/// The sizes that a reference kernel reads, for an output of p by q.
std::vector<Routine::Constant> conv2d_constants(const Conv2d& conv, std::int64_t p, std::int64_t q);

}  // namespace kernfit
