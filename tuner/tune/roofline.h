#pragma once

#include "kernels/ops/operation.h"

namespace kernfit {

/// A launch, and then the operation's arithmetic or its traffic to memory at the board's peak rate. 0 for a
/// user's kernel, whose work is unknown.
double floor_us(const Operation& operation, const Target& target);

/// By the fastest means that the operation's types allow.
double peak_flops_per_us(const Operation& operation, const Target& target);

}  // namespace kernfit
