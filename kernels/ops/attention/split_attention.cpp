// Attention on Hopper with the keys split among warpgroups: kernels/ops/attention/split_attention.cuh.

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/ops/attention/attention.h"

namespace kernfit {
namespace {

struct Knobs {
  std::int64_t warpgroups;
  std::int64_t tile_kv;
  /// For each warpgroup.
  std::int64_t stages;
};

struct Tiling {
  Tiling(const Attention& shape, const Knobs& knobs)
      : chunks(ceil_div(shape.d, 64)),
        steps(ceil_div(shape.kv, knobs.tile_kv)),
        tiles(shape.b * shape.h * ceil_div(shape.s, 64)),
        stages(std::min(saturating_multiply(knobs.warpgroups, knobs.stages), steps)),
        registers(std::llround(real(knobs.tile_kv) / 2 * shape.registers_a_score()) + 32 * chunks + 40),
        partial_bytes((32 * chunks + 4) * 4 * 128),
        shared{
            {"queries", chunks * 64 * 128, "kResultsOffset"},
            {"keys and values",
             std::max(product({stages, chunks, 256, knobs.tile_kv}), (knobs.warpgroups - 1) * partial_bytes),
             "kKeysOffset"},
            {"query barriers", 16, "kQueryBarriers"},
            {"key barriers", 16 * stages, "kKeyBarriers"}} {}

  /// Of 64 elements of the depth.
  std::int64_t chunks;
  std::int64_t steps;
  std::int64_t tiles;
  std::int64_t stages;
  std::int64_t registers;
  /// A warpgroup's sums, offsets and totals.
  std::int64_t partial_bytes;
  std::vector<Routine::SharedUse> shared;
};

bool suits(const Attention& shape, const Target& target) {
  // With more tiles, the other families keep every SM as busy.
  return gemm::has_mma(gemm::MmaKind::Wgmma, shape.dtype, target) && tma_can_load(shape) && shape.kv > 32 &&
         shape.b * shape.h * ceil_div(shape.s, 64) <= 2 * target.sm_count;
}

std::optional<KernelCost> cost(const Attention& shape, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const Tiling tiling(shape, knobs);
  const std::int64_t shared = Routine{.shared = tiling.shared}.shared_bytes();
  const std::int64_t rounds = ceil_div(tiling.steps, knobs.warpgroups);
  if (shared > gemm::hopper_shared_bytes(1) || tiling.registers * knobs.warpgroups > 512 ||
      knobs.warpgroups > tiling.steps || knobs.stages > rounds ||
      tiling.steps * (knobs.tile_kv - 16) >= shape.kv)
    return std::nullopt;
  const double scores = real(64 * knobs.tile_kv * rounds * knobs.warpgroups);
  const double mmas = scores * real(128 * tiling.chunks) / real(target.tensor_lanes);
  const double softmax = scores / 16 + real(knobs.warpgroups * (rounds + 1)) * 150;
  return KernelCost{.blocks = tiling.tiles,
                    .threads = 128 * knobs.warpgroups,
                    .registers = tiling.registers,
                    .shared_bytes = shared,
                    .asynchronous = true,
                    .math_cycles = std::max(mmas, softmax) + std::min(mmas, softmax) / real(knobs.warpgroups),
                    .l2_bytes = real((shape.kv + 64) * shape.d * 4) + shape.mask_bytes(64),
                    .trips = 3 + (knobs.stages == 1 ? real(rounds - 1) : 0),
                    .footprint_bytes = 4 * real(shape.b * shape.h * (shape.s + shape.kv) * shape.d)};
}

Schedule schedule(const Attention& shape, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return {{step::Split{"s", 64, "s_block", "s_part"}, step::Split{"kv", knobs.tile_kv, "kv_step", "kv_part"},
           step::Split{"kv_step", knobs.warpgroups, "round", "warpgroup"},
           step::Fuse{{"b", "h", "s_block"}, "block"}, step::Bind{"block", LaunchAxis::BlockX},
           step::Bind{"warpgroup", LaunchAxis::ThreadX},
           step::Stage{shape.buffer_of("key"), MemorySpace::Shared, knobs.stages},
           step::Call{"split_attention", {"round", "kv_part", "s_part", "d"}}}};
}

Routine fit(const Attention& shape, const Stage& stage) {
  const LoopForm form(stage, schedule(shape, kAnyKnobs), kOnBlocks, {"block"});
  gemm::require_warpgroups(form, "warpgroup");
  const Knobs knobs{form["warpgroup"].extent, form["kv_part"].extent,
                    pipeline_stages_of(stage, shape.buffer_of("key"), MemorySpace::Shared)};
  require(form["s_part"].extent == 64 && knobs.warpgroups <= 4,
          "it has up to 4 warpgroups, which share 64 queries");
  Routine routine = wgmma_attention_routine(shape, form, 64);
  const Tiling tiling(shape, knobs);
  require(std::max<std::int64_t>(stage.occupancy, 1) <= 512 / (tiling.registers * knobs.warpgroups),
          "a warpgroup's scores do not fit its registers");
  routine.header = "kernels/ops/attention/split_attention.cuh";
  routine.type = "kf::SplitAttention";
  routine.shared = tiling.shared;
  routine.add({{"kSplits", knobs.warpgroups},
               {"kBlocks", tiling.tiles},
               {"kStages", tiling.stages},
               {"kPartialBytes", tiling.partial_bytes}});
  return routine;
}

}  // namespace

Family split_attention_family(const Attention& attention) {
  return family_for(attention, "wgmma_split", "split_attention",
                    {{"warpgroups", {2, 3, 4}},
                     {"tile_kv", {16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224}},
                     {"stages", {1, 2, 3, 4}}},
                    suits, cost, schedule, fit);
}

}  // namespace kernfit
