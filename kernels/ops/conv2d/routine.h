#pragma once

// What the families of convolutions share.

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/warp_mma.h"
#include "kernels/ops/conv2d/shape.h"

namespace kernfit::conv2d {

/// The convolution as an implicit GEMM for each group.
gemm::Gemm gemm_of(const Conv2d& conv);

Family stem_family(const Conv2d& conv);
Family strip_family(const Conv2d& conv);
Family depthwise_family(const Conv2d& conv);
Family wgmma_patch_family(const Conv2d& conv);

/// The geometry, the epilogue and the five buffers of a routine that is no GEMM, and takes all groups'
/// channels in tiles of `tile_channels`.
Routine direct_routine(const Conv2d& conv, std::int64_t tile_channels, bool vectorized,
                       std::string_view header, std::string_view type);

}  // namespace kernfit::conv2d
