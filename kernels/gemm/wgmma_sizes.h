#pragma once

#include "kernels/gemm/wgmma.h"

namespace kernfit::conv2d {

/// What follows from a tiling: the host's twin of WgmmaMemory in kernels/gemm/wgmma_pipelines.cuh.
struct WgmmaSizes {
  WgmmaSizes(const Conv2d& conv, const WgmmaTiling& tiling);

  std::int64_t slabs;
  std::int64_t threads;
  std::int64_t peers;
  /// Of clusters' tiles: along the channels, in all, and for one cluster.
  std::int64_t tiles_across;
  std::int64_t tiles;
  std::int64_t rounds;
  std::int64_t steps;
  /// A step's instructions of 16 terms.
  std::int64_t depth;
  bool resident;

  std::int64_t input_slot_bytes;
  std::int64_t weight_slot_bytes;
  std::int64_t output_slot_bytes;
  std::int64_t part_bytes;
  std::int64_t output_pairs;
  std::int64_t barrier_bytes;
  std::int64_t shared_bytes;

  /// What a thread is launched with, what a multiplying one needs, and what it can have once those that move
  /// data have given up theirs.
  std::int64_t launch_registers;
  std::int64_t needed_registers;
  std::int64_t mover_registers;
  std::int64_t most_registers;
  /// The compiler also wants room for one product's sums in what a thread is launched with.
  bool sums_fit;
};

}  // namespace kernfit::conv2d
