#pragma once

#include "kernels/ops/attention/attention.h"
#include "kernels/ops/family.h"

namespace kernfit {

/// `mma` and `simt`, which differ only in their core.
std::vector<Family> attention_families(const Attention& attention);

}  // namespace kernfit
