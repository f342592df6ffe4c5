#pragma once

#include "kernels/ops/attention/attention.h"
#include "kernels/ops/family.h"

namespace kernfit {

/// The sizes and the strides, which the routines and the reference read.
std::vector<Routine::Constant> attention_constants(const Attention& attention);

/// The element type, and the scale times log2(e) for exp2, which every routine takes.
std::string attention_members(const Attention& attention);

/// `mma` and `simt`, which differ only in their core, and `wgmma`.
std::vector<Family> attention_families(const Attention& attention);

/// The last of those.
Family wgmma_attention_family(const Attention& attention);

}  // namespace kernfit
