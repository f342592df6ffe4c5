#pragma once

// What the `wgmma` and `wgmma_patch` families share: both call WgmmaGemm, with different tiles of pixels.

#include "kernels/gemm/gemm.h"

namespace kernfit::conv2d {

Family wgmma_family(const Gemm& gemm);
Family wgmma_patch_family(const Conv2d& conv);

/// The channels of one load, and of one slab of the output: a row of 128 bytes.
constexpr std::int64_t kChunk = 64;
constexpr std::int64_t kMostTilePixels = 256;

/// The knobs that both families end with.
struct WgmmaKnobs {
  std::int64_t warpgroups;
  /// A warpgroup's slabs of 64 channels.
  std::int64_t slabs;
  std::int64_t teams;
  /// The blocks of a cluster that take different pixels and share weights, and the other way round.
  std::int64_t cluster_m;
  std::int64_t cluster_n;
  std::int64_t output_slots;
  /// Whether a block keeps all its weights from tile to tile.
  std::int64_t resident;
  std::int64_t occupancy;
  /// The board's, which sets the size of the grid.
  std::int64_t sms;
};

/// Completes a family whose own knobs are already there.
void add_wgmma_knobs(Family& family);

/// A family's tile of pixels.
struct PixelTile {
  std::int64_t count = 1;
  /// Of a product: a multiple of 8.
  std::int64_t pixels = 8;
  /// The rows of shared memory that a load fills, that must be zero after those, and that products read.
  std::int64_t loaded_rows = 8;
  std::int64_t trailing_rows = 0;
  std::int64_t read_rows = 8;
  std::int64_t stored_rows = 8;
  /// A block's loads for a tile, and the steps that each serves.
  std::int64_t loads = 1;
  std::int64_t taps = 1;
  std::int64_t splits = 1;
};

struct WgmmaTiling {
  PixelTile tile;
  std::int64_t warpgroups = 1;
  std::int64_t own_slabs = 1;
  std::int64_t teams = 1;
  std::int64_t row_peers = 1;
  std::int64_t column_peers = 1;
  std::int64_t clusters = 1;
  std::int64_t input_slots = 1;
  std::int64_t weight_slots = 1;
  std::int64_t output_slots = 1;
  std::int64_t occupancy = 1;
};

/// Whether the copy engine can move the tensors, and the board has the instructions.
bool wgmma_suits(const Conv2d& conv, const Target& target);

/// Fills shared memory with as many slots as fit. Nothing for knobs that break a rule, or waste work.
std::optional<WgmmaTiling> wgmma_tiling(const Conv2d& conv, const PixelTile& tile, const WgmmaKnobs& knobs);

/// Throws InputError for nothing.
WgmmaTiling required_tiling(const std::optional<WgmmaTiling>& tiling);

KernelCost wgmma_cost(const Conv2d& conv, const Target& target, const WgmmaTiling& tiling);

/// The loops that a family's own steps leave.
struct WgmmaLoops {
  std::string row_tiles;
  /// Empty where terms are never split.
  std::string splits;
  std::vector<std::string> inner;
};

/// Adds the steps that follow a family's own.
void finish_wgmma_schedule(const Gemm& gemm, const WgmmaTiling& tiling, std::string routine, WgmmaLoops loops,
                           Schedule& schedule);

/// What a family's routine is, beyond its tile's sizes.
struct WgmmaParts {
  PixelTile tile;
  LoopId row_tiles = 0;
  std::optional<LoopId> splits;
  /// One of the types in kernels/gemm/wgmma_tiles.cuh.
  std::string_view tile_type;
  /// Their names, buffers and swizzle are filled in.
  TensorMap input;
  TensorMap output;
};

/// Reads the rest of the stage.
Routine fit_wgmma(const Gemm& gemm, const Stage& stage, WgmmaParts parts);

/// The outer half of the channels, which must be split into chunks.
LoopId chunks_of(const Gemm& gemm, const Stage& stage);

}  // namespace kernfit::conv2d
