#pragma once

#include "kernels/ops/family.h"
#include "kernels/ops/pool2d/pool2d.h"

namespace kernfit {

/// The sizes that the routine and the reference read.
std::vector<Routine::Constant> pool_constants(const Pool2d& pool);

Family pool_family(const Pool2d& pool);

}  // namespace kernfit
