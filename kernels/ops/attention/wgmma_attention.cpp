// Attention on Hopper: kernels/ops/attention/wgmma_attention.cuh and overlapped_attention.cuh.

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/ops/attention/attention.h"

namespace kernfit {
namespace {

/// After this many steps, a tile's wait for its queries hardly counts.
constexpr std::int64_t kLongTile = 12;

struct Layer : Attention {
  /// Whether a warpgroup overlaps its softmax with its own MMAs.
  bool overlaps = false;

  [[nodiscard]] const char* routine() const { return overlaps ? "overlapped_attention" : "wgmma_attention"; }
};

struct Knobs {
  std::int64_t warpgroups;
  std::int64_t tile_kv;
  std::int64_t stages;
  std::int64_t occupancy;
  std::int64_t sms;
};

struct Tiling {
  Tiling(const Layer& shape, std::int64_t warpgroups, std::int64_t keys, std::int64_t most_blocks,
         std::int64_t most_stages)
      : chunks(ceil_div(shape.d, 64)),
        steps(ceil_div(shape.kv, keys)),
        tiles(shape.b * shape.h * ceil_div(shape.s, 64 * warpgroups)),
        blocks(std::min(tiles, most_blocks)),
        all_steps(ceil_div(tiles, blocks) * steps),
        stages(std::min(most_stages, all_steps)),
        ahead(stages == all_steps || shape.overlaps ? stages : std::max<std::int64_t>(stages - 2, 1)),
        fewest_steps(shape.causal ? std::min(steps, ceil_div(64 * warpgroups, keys)) : steps),
        query_stages(std::min<std::int64_t>(
            shape.overlaps ? (steps < kLongTile ? 2 : 1) : ceil_div(ahead, fewest_steps) + 1,
            all_steps / steps)),
        registers(std::llround(real(keys) / 2 * shape.registers_a_score()) + (shape.overlaps ? keys / 4 : 0) +
                  32 * chunks + 40),
        most_occupancy(shape.overlaps && registers > 255 ? 0 : 512 / (registers * warpgroups)),
        query_bytes(warpgroups * 64 * 128),
        key_bytes(keys * 128),
        shared{{"queries", product({query_stages, chunks, query_bytes})},
               {"keys and values", product({stages, chunks, 2, key_bytes}), "kKeysOffset"},
               {"results", query_bytes, "kResultsOffset"},
               {"query barriers", 16 * query_stages, "kQueryBarriers"},
               {"key barriers", (shape.overlaps ? 32 : 16) * stages, "kKeyBarriers"}} {}

  /// Of 64 elements of the depth.
  std::int64_t chunks;
  std::int64_t steps;
  std::int64_t tiles;
  std::int64_t blocks;
  std::int64_t all_steps;
  std::int64_t stages;
  /// The steps that are loaded before their use. The stages beyond those let warpgroups drift apart.
  std::int64_t ahead;
  /// Of any tile.
  std::int64_t fewest_steps;
  std::int64_t query_stages;
  std::int64_t registers;
  /// The blocks that an SM has registers for.
  std::int64_t most_occupancy;
  /// Of one chunk of a tile.
  std::int64_t query_bytes;
  std::int64_t key_bytes;
  std::vector<Routine::SharedUse> shared;
};

Tiling tiling_of(const Layer& shape, const Knobs& knobs) {
  return {shape, knobs.warpgroups, knobs.tile_kv, knobs.sms * knobs.occupancy, knobs.stages};
}

bool suits(const Layer& shape, const Target& target) {
  return gemm::has_mma(gemm::MmaKind::Wgmma, shape.dtype, target) && tma_can_load(shape) &&
         !(shape.overlaps && shape.causal);
}

std::optional<KernelCost> cost(const Layer& shape, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const Tiling tiling = tiling_of(shape, knobs);
  const std::int64_t shared = Routine{.shared = tiling.shared}.shared_bytes();
  if (shared > gemm::hopper_shared_bytes(knobs.occupancy) || knobs.occupancy > tiling.most_occupancy ||
      is_oversized(64 * knobs.warpgroups, 64, shape.s) || tiling.steps * (knobs.tile_kv - 16) >= shape.kv ||
      (shape.overlaps && tiling.steps == 1)) {
    return std::nullopt;
  }
  // With one tile for each block, the longest decides.
  const double share = tiling.blocks == tiling.tiles ? 1 : shape.visited_share(64 * knobs.warpgroups);
  const double scores = share * real(64 * knobs.warpgroups * knobs.tile_kv * tiling.all_steps);
  const double mmas = scores * real(128 * tiling.chunks) / real(target.tensor_lanes);
  const double softmax = scores / 16 + share * real(knobs.warpgroups * tiling.all_steps) * 150;
  // What one warpgroup does in turn, only others can overlap.
  const double own = shape.overlaps ? 2 - 2 / real(tiling.steps) : 1;
  const double together = own * real(knobs.warpgroups * ceil_div(tiling.blocks, target.sm_count));
  const double rounds = real(tiling.all_steps) / real(tiling.steps);
  return KernelCost{.blocks = tiling.blocks,
                    .threads = 128 * knobs.warpgroups,
                    .registers = tiling.registers,
                    .shared_bytes = shared,
                    .occupancy = knobs.occupancy,
                    .asynchronous = true,
                    .math_cycles = std::max(mmas, softmax) + std::min(mmas, softmax) / together * 1.5,
                    .l2_bytes = rounds * (share * real((shape.kv + 64 * knobs.warpgroups) * shape.d * 4) +
                                          shape.mask_bytes(64 * knobs.warpgroups)),
                    .trips = 4 + (tiling.ahead == 1 ? 0.2 * real(tiling.all_steps - 1) : 0),
                    .footprint_bytes = 4 * real(shape.b * shape.h * (shape.s + shape.kv) * shape.d)};
}

Schedule schedule(const Layer& shape, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const Tiling tiling = tiling_of(shape, knobs);
  return {{step::Split{"s", 64 * knobs.warpgroups, "s_block", "s_tile"},
           step::Split{"s_tile", 64, "warpgroup", "s_part"},
           step::Split{"kv", knobs.tile_kv, "kv_step", "kv_part"}, step::Fuse{{"b", "h", "s_block"}, "tile"},
           step::Split{"tile", tiling.blocks, "round", "block"}, step::Bind{"block", LaunchAxis::BlockX},
           step::Bind{"warpgroup", LaunchAxis::ThreadX},
           step::Stage{shape.buffer_of("key"), MemorySpace::Shared, tiling.stages},
           step::Occupancy{knobs.occupancy},
           step::Call{shape.routine(), {"round", "kv_step", "kv_part", "s_part", "d"}}}};
}

/// A map cannot start within its buffer, so the parts of a packed tensor lie along the heads' axis, in these
/// units.
std::int64_t head_unit(const Attention::Strides& strides) { return std::gcd(strides.head, strides.part); }

TensorMap map_of(const Attention& shape, const Attention::Strides& strides, std::int64_t heads,
                 std::int64_t rows, std::int64_t box_rows) {
  const std::int64_t unit = head_unit(strides);
  return {.sizes = {shape.d, rows, ((heads - 1) * strides.head + 2 * strides.part) / unit + 1, shape.b},
          .strides = {2 * strides.row, 2 * unit, 2 * strides.batch},
          .box = {64, box_rows, 1, 1}};
}

/// The same map, for the sizes of each run.
TensorMap following(const AttentionExtents::Strides& strides, const Extent& images, const Extent& rows,
                    TensorMap map) {
  map.size_extents = {{1, rows}, {3, images}};
  map.stride_extents = {{0, 2 * strides.row}, {2, 2 * strides.batch}};
  if (!strides.head.is_constant()) map.stride_extents[1] = 2 * strides.head;
  for (auto* extents : {&map.size_extents, &map.stride_extents})
    std::erase_if(*extents, [](const auto& entry) { return entry.second.is_constant(); });
  return map;
}

Routine fit(const Layer& shape, const Stage& stage) {
  require(!shape.overlaps || !shape.causal, "it takes no causal mask");
  const LoopForm form(stage, schedule(shape, kAnyKnobs), kOnBlocks, {"block"});
  gemm::require_warpgroups(form, "warpgroup");
  const std::int64_t warpgroups = form["warpgroup"].extent;
  const Loop& keys = form["kv_part"];
  const Loop& block = form["block"];
  require(form["s_part"].extent == 64 && warpgroups <= 4, "it has up to 4 warpgroups, of 64 queries each");
  Routine routine = wgmma_attention_routine(shape, form, 64 * warpgroups);
  const Tiling tiling(shape, warpgroups, keys.extent, block.extent,
                      pipeline_stages_of(stage, shape.buffer_of("key"), MemorySpace::Shared));
  require(tiling.blocks == block.extent, "there are more blocks than tiles");
  require(tiling.stages > 1 || tiling.all_steps == 1, "more than one step needs at least 2 pipeline stages");
  require(std::max<std::int64_t>(stage.occupancy, 1) <= tiling.most_occupancy,
          "a warpgroup's scores do not fit its registers");

  routine.header = shape.overlaps ? "kernels/ops/attention/overlapped_attention.cuh"
                                  : "kernels/ops/attention/wgmma_attention.cuh";
  routine.type = shape.overlaps ? "kf::OverlappedAttention" : "kf::WgmmaAttention";
  routine.shared = tiling.shared;
  routine.add({{"kBlocks", tiling.blocks},
               {"kStages", tiling.stages},
               {"kAhead", tiling.ahead},
               {"kQueryStages", tiling.query_stages}});
  return routine;
}

}  // namespace

bool tma_can_load(const Attention& shape) {
  return size_of(shape.dtype) == 2 && shape.d % 8 == 0 && shape.d <= 128 && shape.layout.back() == 'd' &&
         !shape.windows;
}

Routine wgmma_attention_routine(const Attention& shape, const LoopForm& form, std::int64_t queries) {
  require(tma_can_load(shape),
          "it needs f16 or bf16, and a depth that is a multiple of 8, up to 128, and takes no windows");
  const std::int64_t keys = form["kv_part"].extent;
  require(keys % 16 == 0 && keys <= 256, "a step's keys are a multiple of 16, up to 256");
  const Attention::Strides query = shape.query_strides();
  const Attention::Strides key = shape.key_strides();
  Routine routine{.constants = attention_constants(shape),
                  .members = attention_members(shape) + element_member(shape.dtype, "ElementA"),
                  .buffers = {"query_map", "key_map", "value_map", shape.mask_buffer(), "output"},
                  .coordinates = form.coordinates()};
  routine.add({{"kQueryHeadUnits", query.head / head_unit(query)},
               {"kHeadUnits", key.head / head_unit(key)},
               {"kPartUnits", key.part / head_unit(key)},
               {"kWarpgroups", queries / 64},
               {"kTileKeys", keys},
               {"kQueryBytes", queries * 128},
               {"kKeyBytes", keys * 128},
               {"kSteps", ceil_div(shape.kv, keys)}});
  gemm::use_wgmma(shape.dtype, DType::F32, keys, routine);
  const AttentionExtents extents(shape, form);
  extents.add_to(routine);
  const Extent tiles_down = ceil_div(extents.s, queries);
  routine.sizes.insert(routine.sizes.end(), {{"steps", ceil_div(extents.kv, keys)},
                                             {"tiles_down", tiles_down},
                                             {"all_heads", extents.b * shape.h},
                                             {"tiles", extents.b * shape.h * tiles_down}});
  gemm::add_map(
      following(extents.query, extents.b, extents.s, map_of(shape, query, shape.h, shape.s, queries)),
      "query_map", shape.buffer_of("query"), routine);
  const TensorMap of_keys = following(extents.key, extents.b, extents.kv,
                                      map_of(shape, key, shape.h / shape.group, shape.kv, keys));
  gemm::add_map(of_keys, "key_map", shape.buffer_of("key"), routine);
  gemm::add_map(of_keys, "value_map", shape.buffer_of("value"), routine);
  return routine;
}

Family wgmma_attention_family(const Attention& attention, bool overlaps) {
  const Layer layer{attention, overlaps};
  Family family =
      family_for(layer, overlaps ? "wgmma_overlap" : "wgmma", layer.routine(),
                 {{"warpgroups", {1, 2, 3, 4}},
                  {"tile_kv", {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256}},
                  {"stages", {2, 3, 4, 5, 6}},
                  {"occupancy", {1, 2, 3, 4}}},
                 suits, cost, schedule, fit);
  family.persistent = true;
  return family;
}

}  // namespace kernfit
