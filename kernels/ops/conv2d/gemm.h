#pragma once

// What the `mma` and `simt` families share: both call TiledGemm, with different cores.

#include "kernels/ir/tiling.h"
#include "kernels/ops/conv2d/family.h"

namespace kernfit::conv2d {

/// A block's tile, and the part of it that one warp (`lanes` 32) or one thread (1) computes.
struct GemmTiling {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t terms = 1;
  std::int64_t part_rows = 1;
  std::int64_t part_columns = 1;
  /// The parts that share rows and columns and split the tile's terms.
  std::int64_t slices = 1;
  std::int64_t lanes = 1;
  /// The adjacent channels that a thread stores together.
  std::int64_t run = 4;
  /// The blocks that share rows and columns, and the tiles of terms that each takes.
  std::int64_t splits = 1;
  std::int64_t steps = 1;
  std::int64_t slots = 1;

  [[nodiscard]] std::int64_t threads() const;
  [[nodiscard]] std::int64_t tiles(const Conv2d& conv) const;
  [[nodiscard]] std::int64_t ring_bytes(const Conv2d& conv) const;
  [[nodiscard]] std::int64_t slice_bytes() const;

  /// Sets `splits`, `steps` and `slots`. False where that leaves a split empty or repeats a smaller choice.
  bool divide_terms(const Conv2d& conv, std::int64_t split_k, std::int64_t stages);
};

/// The cost of moving tiles and finishing sums; the core adds its arithmetic and its registers.
/// Nothing for a tiling that wastes work which a smaller one would not.
std::optional<KernelCost> gemm_cost(const Conv2d& conv, const Target& target, const GemmTiling& tiling);

/// The steps down to a block's tile, which leave `m_tile`, `k_tile`, `t_slice` and `t_part` for the family.
Schedule gemm_schedule(const GemmTiling& tiling, std::int64_t occupancy);

/// A family's reading of the pixel and channel axes.
struct GemmLevels {
  Level row_tiles;
  Level column_tiles;
  Level row_parts;
  Level column_parts;
  bool vectorized_output = false;
};

/// Reads the axis of terms and the staging into `tiling`, and gives the routine without its header and
/// weights.
Routine fit_gemm(const Conv2d& conv, const Stage& stage, const GemmLevels& levels, GemmTiling& tiling);

/// Weights as one contiguous image for each tile, in the order in which a block takes them.
Buffer gemm_weights(const Conv2d& conv, const GemmTiling& tiling, std::span<const Packing::Dim> tile_dims);

// The axes of the weights' view.
constexpr std::int64_t kColumnAxis = 1;
constexpr std::int64_t kTermAxis = 2;

}  // namespace kernfit::conv2d
