#pragma once

#include "kernels/ops/attention/attention.h"
#include "kernels/ops/family.h"

namespace kernfit {

/// `mma` and `simt`, which differ only in their core.
std::vector<Family> attention_families(const Attention& attention);

/// The last of those.
Family wgmma_attention_family(const Attention& attention);

}  // namespace kernfit
