#pragma once

// What the `mma` and `simt` families share: both call kernels/gemm/tiled_gemm.cuh, with different cores.

#include "kernels/gemm/gemm.h"

namespace kernfit::gemm {

/// The knobs of both. A part is the tile of one warp, or of one thread.
struct TiledKnobs {
  std::int64_t part_m;
  std::int64_t part_n;
  /// A part's share of a tile's K, in the family's own unit.
  std::int64_t part_depth;
  std::int64_t parts_m;
  std::int64_t parts_n;
  std::int64_t parts_k;
  std::int64_t split_k;
  std::int64_t stages;
  std::int64_t occupancy;
};

struct TiledGemm : Gemm {
  SplitK split_k = SplitK::InGlobalMemory;
};

/// Gives a family for SplitK::InCluster this name, and keeps it to the boards and the splits that clusters
/// allow.
Family with_split_k(Family family, SplitK split_k, std::string_view cluster_name);

/// A block's tile, and the part of it that one warp (`lanes` 32) or one thread (1) computes.
struct Tiling {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  std::int64_t part_m = 1;
  std::int64_t part_n = 1;
  /// Sliced-K: the parts of a block that share outputs, and divide the tile's K.
  std::int64_t slices = 1;
  /// Split-K: the blocks that share outputs, and the tiles of K that each takes.
  std::int64_t splits = 1;
  std::int64_t steps = 1;
  std::int64_t stages = 1;

  std::int64_t lanes = 1;
  /// The adjacent outputs that a thread stores together.
  std::int64_t run = 4;
  /// The elements of B that a thread copies as one.
  std::int64_t b_vector = 1;
  /// Where A is staged M-major, one element a copy: the elements from one k to the next. Otherwise 0.
  std::int64_t a_pitch = 0;
  /// The most steps after which narrow sums are widened, or 0 where they are not.
  std::int64_t span = 0;
  /// Whether it uses cp.async on the boards that have it.
  bool async = true;

  /// `part_depth` counts units of `k_unit`.
  static Tiling of(const Gemm& gemm, const TiledKnobs& knobs, std::int64_t k_unit);

  [[nodiscard]] std::int64_t threads() const;
};

/// The cost of copying tiles and of the epilogue; the core adds its arithmetic and its registers.
/// std::nullopt for a tiling that wastes work which a smaller one would not.
std::optional<KernelCost> tiled_cost(const TiledGemm& gemm, const Target& target, const TiledKnobs& knobs,
                                     const Tiling& tiling);

/// The steps down to a block's tile, which leave `_tile` of M and N, and `_slice` and `_part` of K, for the
/// family.
Schedule tiled_schedule(const TiledGemm& gemm, const Tiling& tiling, std::int64_t occupancy);

/// Reads a stage by the family's schedule, in which the loops of M and N that end in `part_suffix` count its
/// parts.
LoopForm tiled_form(const Gemm& gemm, const Stage& stage, Schedule schedule, std::string_view part_suffix);
Tiling read_tiling(const Gemm& gemm, const Stage& stage, const LoopForm& form, std::string_view part_suffix);

/// The routine without its header and its loader of B.
Routine fit_tiled(const Gemm& gemm, const Stage& stage, const LoopForm& form, const Tiling& tiling,
                  bool vectorized_output);

/// Gives the routine its loader of B. `tile_dims` lays one tile out in shared memory.
void add_b_loader(const Gemm& gemm, const Tiling& tiling, std::span<const Packing::Dim> tile_dims,
                  Routine& routine);

// The axes of B's view, after the batch.
constexpr std::int64_t kAxisN = 1;
constexpr std::int64_t kAxisK = 2;

}  // namespace kernfit::gemm
