#pragma once

// What the families that call kernels/gemm/wgmma_gemm.cuh share. They differ in how TMA loads a tile of A.

#include "kernels/gemm/gemm.h"

namespace kernfit::gemm {

/// The N of one slab of the output.
constexpr std::int64_t kSlab = 64;
constexpr std::int64_t kLargestTileM = 256;

/// The K of one load, which is 128 bytes.
inline std::int64_t chunk_of(const Gemm& gemm) { return 128 / size_of(gemm.a.dtype); }
/// What a tile's M is a multiple of.
inline std::int64_t row_step(const Gemm& gemm) { return is_integer(gemm.a.dtype) ? 16 : 8; }

/// The knobs that those families end with.
struct WgmmaKnobs {
  std::int64_t warpgroups;
  /// A warpgroup's slabs of 64 columns.
  std::int64_t slabs;
  /// The knob `teams`: with 2, two sets of consumer warpgroups play ping-pong.
  std::int64_t consumers;
  /// The CTAs of a cluster along M, to which B is multicast, and those along N, to which A is.
  std::int64_t cluster_m;
  std::int64_t cluster_n;
  /// The knob `output_slots`.
  std::int64_t output_stages;
  /// Whether a CTA keeps all of its B from tile to tile.
  std::int64_t resident;
  std::int64_t occupancy;
  /// The board's, which sets the size of the persistent grid.
  std::int64_t sms;
};

/// Completes a family whose own knobs are already there.
Family with_wgmma_knobs(Family family);

/// A family's tile of A.
struct TileA {
  std::int64_t count = 1;
  /// A multiple of row_step.
  std::int64_t m = 8;
  /// The rows of shared memory that a load fills, that must be zero after those, and that MMAs read.
  std::int64_t loaded_rows = 8;
  std::int64_t trailing_rows = 0;
  std::int64_t read_rows = 8;
  std::int64_t stored_rows = 8;
  /// A CTA's loads for a tile, and the steps that each serves.
  std::int64_t loads = 1;
  std::int64_t taps = 1;
  /// The CTAs of split-K.
  std::int64_t splits = 1;
};

/// The members that WgmmaKnobs also has mean the same.
struct WgmmaTiling {
  TileA tile;
  std::int64_t warpgroups = 1;
  std::int64_t own_slabs = 1;
  std::int64_t consumers = 1;
  std::int64_t cluster_m = 1;
  std::int64_t cluster_n = 1;
  std::int64_t clusters = 1;
  std::int64_t a_stages = 1;
  std::int64_t b_stages = 1;
  std::int64_t output_stages = 1;
  std::int64_t occupancy = 1;
};

/// What follows from a tiling.
struct WgmmaSizes {
  WgmmaSizes(const Gemm& gemm, const WgmmaTiling& tiling);

  std::int64_t slabs;
  std::int64_t threads;
  std::int64_t cluster_ctas;
  /// Of clusters' tiles: along N, in all, and for one cluster.
  std::int64_t tiles_n;
  std::int64_t tiles;
  std::int64_t rounds;
  std::int64_t steps;
  /// A step's MMAs along K.
  std::int64_t depth;
  bool resident;

  std::int64_t a_stage_bytes;
  std::int64_t b_stage_bytes;
  std::int64_t output_stage_bytes;
  std::int64_t partial_bytes;
  std::int64_t row_factor_bytes;
  /// The pairs of barriers for the output's stages.
  std::int64_t output_pairs;
  std::int64_t barrier_bytes;
  std::int64_t shared_bytes;

  /// What a thread is launched with, what a consumer needs, what a producer keeps after setmaxnreg, and what
  /// a consumer can then have.
  std::int64_t launch_registers;
  std::int64_t needed_registers;
  std::int64_t producer_registers;
  std::int64_t most_registers;
  /// The compiler also wants room for one MMA's accumulators in what a thread is launched with.
  bool accumulators_fit;
};

/// Whether TMA can move the tensors, and the board has the instructions.
bool wgmma_suits(const Gemm& gemm, const Target& target);
bool has_tma_rows(const Gemm& gemm);

/// Fills shared memory with as many pipeline stages as fit. std::nullopt for knobs that break a rule, or
/// waste work.
std::optional<WgmmaTiling> wgmma_tiling(const Gemm& gemm, const TileA& tile, const WgmmaKnobs& knobs);

/// The tiling itself. Throws InputError if there is none.
WgmmaTiling required_tiling(const std::optional<WgmmaTiling>& tiling);

std::optional<KernelCost> wgmma_cost(const Gemm& gemm, const Target& target,
                                     const std::optional<WgmmaTiling>& chosen);

/// Adds the steps that follow a family's own. Those leave the tiles of M in "m_block", any split-K in
/// "t_block", and the loops of `call`.
Schedule finish_wgmma_schedule(const Gemm& gemm, const WgmmaTiling& tiling, Schedule schedule,
                               step::Call call, bool has_split_k);

/// Reads a stage by a schedule that finish_wgmma_schedule gave.
LoopForm wgmma_form(const Gemm& gemm, const Stage& stage, Schedule schedule);

/// The map of a tensor of this type, from one whose strides count elements.
TensorMap in_bytes(TensorMap map, DType dtype);

/// The map, whose size along `axis` is in proportion to the loop's in every run.
TensorMap following(const Loop& loop, std::size_t axis, TensorMap map);

/// `tile_type` is as in kernels/gemm/wgmma_tiles.cuh. The maps' strides count elements, and their names,
/// buffers and swizzle are filled in.
Routine fit_wgmma(const Gemm& gemm, const Stage& stage, const LoopForm& form, const TileA& tile,
                  std::string_view tile_type, TensorMap input, TensorMap output);

}  // namespace kernfit::gemm
