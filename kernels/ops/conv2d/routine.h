#pragma once

// What the routines of convolutions share.

#include "kernels/gemm/tensor_cores.h"
#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/family.h"

namespace kernfit::conv2d {

Family stem_family(const Conv2d& conv);
Family strip_family(const Conv2d& conv);
Family depthwise_family(const Conv2d& conv);

/// What Output needs to know of a routine's tiling.
struct OutputTiling {
  /// The channels of a group, as the routine sees them.
  std::int64_t columns = 1;
  std::int64_t tile_columns = 1;
  /// The most adjacent columns that are stored as one.
  std::int64_t vector = 1;
  /// One of the types in kernels/gemm/layouts.cuh.
  std::string_view layout = "ChannelsLast";
};

/// The geometry, the epilogue and the five buffers that every such routine starts with.
Routine base_routine(const Conv2d& conv, const OutputTiling& tiling, std::string_view weights);

/// The adjacent channels that a lane holds: 16 bytes of output where the warp's tile is wide enough.
std::int64_t mma_run(const Conv2d& conv, std::int64_t warp_columns);

/// Declares that the routine uses WarpMma on a warp's tile of this many columns.
void use_warp_mma(const Conv2d& conv, std::int64_t warp_columns, bool transposed_weights, Routine& routine);

/// The packing of a tile's columns, along `axis`, into the fragments of WarpMma. `half` moves 16 bytes
/// deeper.
std::vector<Packing::Dim> mma_weight_dims(const Conv2d& conv, std::int64_t axis, std::int64_t tile_columns,
                                          std::int64_t warp_columns, Packing::Dim half);

}  // namespace kernfit::conv2d
