#pragma once

#include "kernels/ops/family.h"
#include "kernels/ops/pool2d/pool2d.h"

namespace kernfit {

Family pool_family(const Pool2d& pool);

}  // namespace kernfit
