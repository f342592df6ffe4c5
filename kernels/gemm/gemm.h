#pragma once

// What the `mma` and `simt` families share: both call TiledGemm, with different cores.

#include "kernels/ir/tiling.h"
#include "kernels/ops/conv2d/routine.h"

namespace kernfit::conv2d {

/// The loops of an operator that make up one axis of the product, outermost first.
struct GemmAxis {
  std::vector<std::string_view> loops;
  /// Of the one loop, or of their fusion.
  std::string name;
};

/// An operator as matrix products, one for each group of `conv`, and where its operands lie.
struct Gemm {
  Conv2d conv;
  GemmAxis group_axis = {{"g"}, "g"};
  GemmAxis row_axis = {{"n", "p", "q"}, "m"};
  GemmAxis column_axis = {{"k"}, "k"};
  GemmAxis term_axis = {{"r", "s", "c"}, "t"};

  // In elements of the input.
  std::int64_t group_stride = 0;
  std::int64_t pixel_stride = 0;
  std::int64_t term_stride = 1;

  /// Weights that are not packed ahead of time are gathered from where `layout` says.
  bool packed = true;
  /// Whether a group's weights are [terms, columns] rather than [columns, terms].
  bool weights_by_term = false;

  // The most elements that are adjacent, and aligned, in each operand.
  std::int64_t input_vector = 1;
  std::int64_t weight_vector = 1;
  std::int64_t output_vector = 1;

  /// One of the types in kernels/gemm/layouts.cuh, and the constants that it reads.
  std::string_view layout = "ChannelsLast";
  std::vector<Routine::Constant> layout_constants;
  /// Whether another family does the work better.
  bool outclassed = false;
  /// Whether the blocks that split a tile's terms are to be a cluster.
  bool clustered = false;
};

Gemm gemm_of(const Conv2d& conv);

Family mma_family(const Gemm& gemm);
Family simt_family(const Gemm& gemm);
/// Either of those under another name, with its splits added up within a cluster.
Family in_clusters(Family (*family_of)(const Gemm&), Gemm gemm, std::string_view name);

/// The blocks whose room these take. A cluster lies within one group of SMs, and those larger than 2 leave
/// some SMs of each group unused.
constexpr std::int64_t blocks_in_clusters(std::int64_t blocks, std::int64_t cluster) {
  return cluster > 2 ? blocks * 11 / 10 : blocks;
}

/// Adds the step that makes one loop of the axis, if it has several.
void fuse_axis(const GemmAxis& axis, Schedule& schedule);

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
  /// The elements of the weights that a thread copies as one.
  std::int64_t weight_vector = 1;
  /// For an input that is staged term by term, one element a copy: the elements from one term to the next.
  std::int64_t input_pitch = 0;

  [[nodiscard]] std::int64_t threads() const;
  [[nodiscard]] std::int64_t tiles(const Conv2d& conv) const;
  [[nodiscard]] std::int64_t ring_bytes(const Conv2d& conv) const;
  [[nodiscard]] std::int64_t slice_bytes() const;

  /// Sets `splits`, `steps` and `slots`. False where that leaves a split empty or repeats a smaller choice.
  bool divide_terms(const Conv2d& conv, std::int64_t split_k, std::int64_t stages);
};

/// The cost of moving tiles and finishing sums; the core adds its arithmetic and its registers.
/// Nothing for a tiling that wastes work which a smaller one would not.
std::optional<KernelCost> gemm_cost(const Gemm& gemm, const Target& target, const GemmTiling& tiling);

/// The steps down to a block's tile, which leave `_tile` of rows and columns, and `_slice` and `_part` of
/// terms, for the family.
Schedule gemm_schedule(const Gemm& gemm, const GemmTiling& tiling, std::int64_t occupancy);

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
Routine fit_gemm(const Gemm& gemm, const Stage& stage, const GemmLevels& levels, GemmTiling& tiling);

/// Gives the routine its weights. `tile_dims` lays one tile of them out in shared memory.
void feed_weights(const Gemm& gemm, const GemmTiling& tiling, std::span<const Packing::Dim> tile_dims,
                  Routine& routine);

// The axes of the weights' view.
constexpr std::int64_t kColumnAxis = 1;
constexpr std::int64_t kTermAxis = 2;

}  // namespace kernfit::conv2d
