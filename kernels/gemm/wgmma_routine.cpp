// Fits kernels/gemm/wgmma_gemm.cuh to a schedule.

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/wgmma_sizes.h"

namespace kernfit::conv2d {
namespace {

/// Far more than any board has room for, and few enough that no size overflows.
constexpr std::int64_t kMostSlots = 4096;

/// Each step's slabs as the tensor cores read them, in the order in which a block takes them.
Buffer packed_weights(const Gemm& gemm, const WgmmaTiling& tiling, const WgmmaSizes& sizes) {
  const Conv2d& conv = gemm.conv;
  const std::int64_t column = gemm.weights_by_term ? 2 : 0;
  const std::int64_t channel = 2 - column;
  Packing packing{.source = "weight",
                  .view = {conv.k, conv.r * conv.s, conv.c},
                  .dims = {{column, sizes.slabs * kChunk, sizes.tiles_across * tiling.column_peers},
                           {1, 1, conv.r * conv.s},
                           {channel, kChunk, ceil_div(conv.c, kChunk)},
                           {column, 8, sizes.slabs * 8},
                           {channel, 8, sizes.depth * 2},
                           {column, 1, 8},
                           {channel, 1, 8}}};
  if (gemm.weights_by_term) std::swap(packing.view[0], packing.view[2]);
  if (tiling.tile.taps > 1) std::swap(packing.dims[1], packing.dims[2]);
  return packed_buffer("packed_weight", conv.math.dtype, std::move(packing));
}

WgmmaTiling read_tiling(const Gemm& gemm, const Stage& stage, const WgmmaParts& parts, Routine& routine) {
  const auto extent = [&](LoopId id) { return stage.loops[id].extent; };
  const auto [row_clusters, row_peers] = halves_of(stage, parts.row_tiles);
  const auto [column_tiles, columns] = halves_of(stage, axis_of(stage, gemm.column_axis.loops));
  const auto [column_clusters, column_peers] = halves_of(stage, column_tiles);
  const auto [slabs, slab] = halves_of(stage, columns);
  const auto [own, warpgroups] = halves_of(stage, slabs);
  require(
      level_at(stage, slab, kInRoutine).extent == kChunk &&
          extent(columns) == product({level_at(stage, own, kInRoutine).extent, extent(warpgroups), kChunk}),
      "each warpgroup must have the same number of slabs, of 64 channels");
  const auto [rounds, clusters] = halves_of(
      stage, fusion_of(stage, {axis_of(stage, gemm.group_axis.loops), row_clusters, column_clusters}));
  const auto [turns, teams] = halves_of(stage, rounds);
  level_at(stage, turns, kInRoutine);
  warpgroups_at(stage, fusion_of(stage, {teams, warpgroups}));

  std::vector<LoopId> peers = {row_peers, column_peers};
  if (parts.splits) peers.push_back(*parts.splits);
  const Level rank = level_at(stage, fusion_of(stage, peers), kOnBlocks);
  require(rank.extent == 1 ? product(stage.cluster()) == 1 : is_the_cluster(stage, rank.id),
          "the blocks that share loads or sums must be the cluster");
  require(extent(teams) <= 2 && extent(own) <= 4 && extent(warpgroups) <= 64 && stage.occupancy <= 32,
          "it has at most 2 teams, and 4 slabs for a warpgroup");
  routine.coordinates = {level_at(stage, clusters, kOnBlocks).id, rank.id};
  const auto slots = [&](std::string_view buffer) {
    return std::min(slots_of(stage, buffer, MemorySpace::Shared), kMostSlots);
  };
  return {parts.tile,
          extent(warpgroups),
          extent(own),
          extent(teams),
          extent(row_peers),
          extent(column_peers),
          extent(clusters),
          slots("input"),
          slots("weight"),
          slots("output"),
          std::max<std::int64_t>(stage.occupancy, 1)};
}

void require_runnable(const Conv2d& conv, const Stage& stage, const WgmmaTiling& tiling,
                      const WgmmaSizes& sizes) {
  const PixelTile& tile = tiling.tile;
  require(conv.element_bytes() == 2 && conv.groups == 1 && conv.c % 8 == 0 && conv.k % 8 == 0,
          "it needs f16 or bf16, one group, and channels in multiples of 8");
  require(tiling.clusters <= sizes.tiles, "there are more blocks than tiles");
  require((tiling.input_slots > 1 || tile.loads == 1) && (tiling.weight_slots > 1 || sizes.steps == 1),
          "more than one step needs at least 2 slots");
  require(tile.splits == 1 || (sizes.peers == tile.splits && sizes.rounds == 1 && tiling.teams == 1),
          "blocks that split the terms share no loads, and take one tile with one team");
  // Beyond 1024 threads, the verifier has the better message.
  require(sizes.threads > 1024 || (sizes.sums_fit && sizes.launch_registers >= 64),
          "a warpgroup's sums do not fit its registers");
  require(stage.occupancy > 0, "it needs an 'occupancy' step, to know its registers");
}

}  // namespace

LoopId chunks_of(const Gemm& gemm, const Stage& stage) {
  const auto [chunks, chunk] = halves_of(stage, axis_of(stage, {gemm.term_axis.loops.back()}));
  require(level_at(stage, chunk, kInRoutine).extent == kChunk, "the input's channels must be split by 64");
  return chunks;
}

Routine fit_wgmma(const Gemm& gemm, const Stage& stage, WgmmaParts parts) {
  const Conv2d& conv = gemm.conv;
  Routine routine = base_routine(conv, {conv.k, 1, 1, gemm.layout}, "packed_weight");
  const WgmmaTiling tiling = read_tiling(gemm, stage, parts, routine);
  const PixelTile& tile = tiling.tile;
  const WgmmaSizes sizes(conv, tiling);
  require_runnable(conv, stage, tiling, sizes);

  // Registers move only where they are wanted: a block that takes fewer leaves room for the next layer's.
  const bool grows =
      sizes.needed_registers + 24 > sizes.launch_registers && sizes.most_registers > sizes.launch_registers;
  routine.constants.insert(routine.constants.end(),
                           {{"kSlabsFit", flag(conv.k % (sizes.slabs * kChunk * tiling.column_peers) == 0)},
                            {"kTilePixels", tile.pixels},
                            {"kLoads", tile.loads},
                            {"kSplits", tile.splits},
                            {"kDepth", sizes.depth},
                            {"kWarpgroups", tiling.warpgroups},
                            {"kOwnSlabs", tiling.own_slabs},
                            {"kTeams", tiling.teams},
                            {"kRowPeers", tiling.row_peers},
                            {"kColumnPeers", tiling.column_peers},
                            {"kClusters", tiling.clusters},
                            {"kTiles", sizes.tiles},
                            {"kTilesAcross", sizes.tiles_across},
                            {"kInputBytes", 128 * tile.loaded_rows},
                            {"kTrailingPixels", tile.trailing_rows},
                            {"kInputSlotBytes", sizes.input_slot_bytes},
                            {"kInputSlots", tiling.input_slots},
                            {"kWeightSlots", tiling.weight_slots},
                            {"kResidentWeights", flag(sizes.resident)},
                            {"kOutputBytes", 128 * tile.stored_rows},
                            {"kOutputSlotBytes", sizes.output_slot_bytes},
                            {"kOutputSlots", tiling.output_slots},
                            {"kOutputPairs", sizes.output_pairs},
                            {"kBarriers", sizes.shared_bytes - sizes.barrier_bytes},
                            {"kRegisters", grows ? sizes.most_registers : 0},
                            {"kMoverRegisters", sizes.mover_registers}});
  routine.members += fmt::format("  template <class P>\n  using Tile = kf::{}<P>;\n", parts.tile_type);
  use_wgmma(conv.math.dtype, tile.pixels, routine);
  const bool residual = conv.math.epilogue.has(Epilogue::Kind::Add);
  routine.buffers = {"input_map", "packed_weight", routine.buffers[2], residual ? "residual_map" : "",
                     "output_map"};
  add_map(std::move(parts.input), "input_map", "input", routine);
  if (residual) add_map(parts.output, "residual_map", "residual", routine);
  add_map(std::move(parts.output), "output_map", "output", routine);
  routine.workspaces.push_back(packed_weights(gemm, tiling, sizes));
  routine.shared = {{"input", tiling.input_slots * sizes.input_slot_bytes},
                    {"weight", tiling.weight_slots * sizes.weight_slot_bytes},
                    {"output", tiling.output_slots * sizes.output_slot_bytes},
                    {"partial sums", sizes.part_bytes},
                    {"barriers", sizes.barrier_bytes}};
  routine.header = "kernels/gemm/wgmma_gemm.cuh";
  routine.type = "kf::WgmmaGemm";
  routine.producers = 128;
  return routine;
}

}  // namespace kernfit::conv2d
