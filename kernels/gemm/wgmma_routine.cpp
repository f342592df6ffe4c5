// Fits kernels/gemm/wgmma_gemm.cuh to a schedule.

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/wgmma.h"

namespace kernfit::gemm {
namespace {

/// Far more than any board has room for, and few enough that no size overflows.
constexpr std::int64_t kMostStages = 4096;

/// Each step's slabs as the tensor cores read them: in the order in which a block takes them, or else
/// `by_slab`, which is the same for every tiling.
Buffer packed_weights(const Gemm& gemm, const WgmmaTiling& tiling, const WgmmaSizes& sizes, bool by_slab) {
  const std::int64_t slabs = by_slab ? 1 : sizes.slabs;
  const std::int64_t panels = by_slab ? ceil_div(gemm.n, kSlab) : sizes.tiles_n * tiling.cluster_n;
  const std::int64_t column = gemm.b.n_major ? 2 : 0;
  const std::int64_t channel = 2 - column;
  const std::int64_t vector = chunk_of(gemm) / 8;
  // A thread has two columns that are 8 apart in the tile. For an output of bytes, those are to be adjacent.
  const bool pairs = size_of(gemm.output.dtype) == 1;
  Packing packing{.source = "weight",
                  .view = {gemm.n, gemm.taps(), gemm.channels()},
                  .dims = {{column, slabs * kSlab, panels},
                           {1, 1, gemm.taps()},
                           {channel, chunk_of(gemm), ceil_div(gemm.channels(), chunk_of(gemm))},
                           {column, 16, slabs * 4},
                           {column, pairs ? 1 : 8, 2},
                           {channel, vector, sizes.depth * 2},
                           {column, pairs ? 2 : 1, 8},
                           {channel, 1, vector}}};
  if (gemm.b.n_major) std::swap(packing.view[0], packing.view[2]);
  if (tiling.tile.taps > 1 && !by_slab) std::swap(packing.dims[1], packing.dims[2]);
  return packed_buffer("packed_weight", gemm.b.dtype, std::move(packing));
}

WgmmaTiling read_tiling(const Gemm& gemm, const Stage& stage, const LoopForm& form, const TileA& tile) {
  const Axis& n = gemm.axes.n;
  const auto stages = [&](std::string_view buffer) {
    return std::min(pipeline_stages_of(stage, buffer, MemorySpace::Shared), kMostStages);
  };
  return {tile,
          form[n["warpgroup"]].extent,
          form[n["own"]].extent,
          form["team"].extent,
          form["m_peer"].extent,
          form[n["peer"]].extent,
          form["block"].extent,
          stages("input"),
          stages("weight"),
          stages("output"),
          std::max<std::int64_t>(stage.occupancy, 1)};
}

void require_runnable(const Stage& stage, const WgmmaTiling& tiling, const WgmmaSizes& sizes) {
  const TileA& tile = tiling.tile;
  require(tiling.clusters <= sizes.tiles, "there are more blocks than tiles");
  require((tiling.a_stages > 1 || tile.loads == 1) && (tiling.b_stages > 1 || sizes.steps == 1),
          "more than one step needs at least 2 pipeline stages");
  require(
      tile.splits == 1 || (sizes.cluster_ctas == tile.splits && sizes.rounds == 1 && tiling.consumers == 1),
      "the CTAs of split-K multicast nothing, and take one tile without ping-pong");
  // Beyond 1024 threads, the verifier has the better message.
  require(sizes.threads > 1024 || (sizes.accumulators_fit && sizes.launch_registers >= 64),
          "a warpgroup's accumulators do not fit its registers");
  require(stage.occupancy > 0, "it needs an 'occupancy' step, to know its registers");
}

}  // namespace

LoopForm wgmma_form(const Gemm& gemm, const Stage& stage, Schedule schedule) {
  require(has_tma_rows(gemm),
          "it needs elements of at most 16 bits, one group, and channels in multiples of 16 bytes");
  LoopForm form(stage, std::move(schedule), kOnBlocks, {"block", "peer"});
  const Axis& n = gemm.axes.n;
  require_warpgroups(form, "warpgroup");
  require(form[Axis::of(gemm.axes.k.loops.back())["part"]].extent == chunk_of(gemm),
          "the input's channels must be split by 128 bytes");
  require(form[n["part"]].extent == kSlab, "a slab must be 64 columns");
  require(form["peer"].extent == 1 ? product(stage.cluster()) == 1 : is_the_cluster(stage, form["peer"]),
          "the CTAs of multicast or of split-K must be the cluster");
  require(form["team"].extent <= 2 && form[n["own"]].extent <= 4 && form[n["warpgroup"]].extent <= 64 &&
              stage.occupancy <= 32,
          "it has at most 2 ping-pong consumers, and 4 slabs for a warpgroup");
  return form;
}

TensorMap in_bytes(TensorMap map, DType dtype) {
  map.element_bytes = size_of(dtype);
  for (std::int64_t& stride : map.strides) stride *= map.element_bytes;
  return map;
}

TensorMap following(const Loop& loop, std::size_t axis, TensorMap map) {
  if (const auto size = (loop.size() * map.sizes[axis]).over(loop.extent); size && loop.run_time)
    map.size_extents[axis] = *size;
  return map;
}

Routine fit_wgmma(const Gemm& gemm, const Stage& stage, const LoopForm& form, const TileA& tile,
                  std::string_view tile_type, TensorMap input, TensorMap output) {
  const WgmmaTiling tiling = read_tiling(gemm, stage, form, tile);
  const WgmmaSizes sizes(gemm, tiling);
  require_runnable(stage, tiling, sizes);
  require(gemm.a.row_norm == 0 || tile.splits == 1, "a row's variance needs all of its K in one block");

  // setmaxnreg is used only where it is needed: a CTA with fewer registers leaves room for the next layer's.
  const bool grows =
      sizes.needed_registers + 24 > sizes.launch_registers && sizes.most_registers > sizes.launch_registers;
  const std::int64_t output_barriers = sizes.shared_bytes - sizes.barrier_bytes + 16 * tiling.a_stages;
  const std::int64_t b_barriers = output_barriers + 16 * sizes.output_pairs;
  Routine routine = gemm.routine(sizes.slabs * kSlab * tiling.cluster_n, false);
  const Loop& tiles = form["tile"];
  routine.sizes = {{"tiles", tiles.size()}};
  // The persistent grid, a CTA's tile, and its warpgroups.
  routine.add({{"kTiles", sizes.tiles}, {"kTilesN", sizes.tiles_n}, {"kClusters", tiling.clusters}});
  routine.add({{"kClusterM", tiling.cluster_m}, {"kClusterN", tiling.cluster_n}, {"kSplits", tile.splits}});
  routine.add({{"kTileM", tile.m}, {"kLoads", tile.loads}, {"kDepth", sizes.depth}});
  routine.add({{"kConsumers", tiling.consumers},
               {"kWarpgroups", tiling.warpgroups},
               {"kOwnSlabs", tiling.own_slabs},
               {"kConsumerRegisters", grows ? sizes.most_registers : 0},
               {"kProducerRegisters", sizes.producer_registers}});
  // The pipelines of A, of B and of the output.
  routine.add({{"kStagesA", tiling.a_stages},
               {"kStageBytesA", sizes.a_stage_bytes},
               {"kLoadBytesA", 128 * tile.loaded_rows},
               {"kTrailingRows", tile.trailing_rows}});
  routine.add({{"kStagesB", tiling.b_stages},
               {"kStageBytesB", sizes.b_stage_bytes},
               {"kBarriersB", b_barriers},
               {"kPackedBySlab", flag(tiles.run_time.has_value())},
               {"kResidentB", flag(sizes.resident)}});
  routine.add({{"kOutputStages", tiling.output_stages},
               {"kOutputStageBytes", sizes.output_stage_bytes},
               {"kOutputBytes", kSlab * size_of(gemm.output.dtype) * tile.stored_rows},
               {"kOutputPairs", sizes.output_pairs},
               {"kOutputBarriers", output_barriers},
               {"kPartialsBarrier", b_barriers + 16 * tiling.b_stages}});
  routine.members += fmt::format("  template <class P>\n  using Tile = kf::{}<P>;\n", tile_type);
  routine.coordinates = form.coordinates();
  use_wgmma(gemm.a.dtype, gemm.accumulator, tile.m, routine);
  const bool residual = gemm.output.has_residual();
  routine.buffers = {"input_map", "packed_weight", routine.buffers[2], residual ? "residual_map" : "",
                     "output_map"};
  add_map(in_bytes(std::move(input), gemm.a.dtype), "input_map", "input", routine);
  if (residual) {
    TensorMap map = output;
    for (std::int64_t& stride : map.strides) stride = stride / gemm.output.pitch * gemm.output.residual_pitch;
    add_map(in_bytes(std::move(map), gemm.output.dtype), "residual_map", "residual", routine);
  }
  add_map(in_bytes(std::move(output), gemm.output.dtype), "output_map", "output", routine);
  routine.workspaces.push_back(packed_weights(gemm, tiling, sizes, tiles.run_time.has_value()));
  routine.shared = {{"input", tiling.a_stages * sizes.a_stage_bytes},
                    {"output", tiling.output_stages * sizes.output_stage_bytes, "kOutputOffset"},
                    {"weight", tiling.b_stages * sizes.b_stage_bytes, "kOffsetB"},
                    {"partial sums", sizes.partial_bytes, "kPartialsOffset"},
                    {"the rows' factors", sizes.row_factor_bytes, "kRowFactors"},
                    {"barriers", sizes.barrier_bytes, "kBarriersA"}};
  routine.header = "kernels/gemm/wgmma_gemm.cuh";
  routine.type = "kf::WgmmaGemm";
  routine.producers = 128;
  routine.tile_order = Routine::TileOrder::OfArgument;
  return routine;
}

}  // namespace kernfit::gemm
