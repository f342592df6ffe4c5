// Few input channels on tensor cores: kernels/ops/conv2d/stem_conv.cuh.

#include "core/arithmetic.h"
#include "kernels/ops/conv2d/routine.h"

namespace kernfit::conv2d {
namespace {

struct Knobs {
  std::int64_t warp_p;
  std::int64_t warps_p;
  std::int64_t tile_q;
  std::int64_t tile_k;
  /// The tiles that a block computes with the same weights.
  std::int64_t repeat;
  std::int64_t occupancy;
};

std::vector<Knob> knobs() {
  return {{"warp_p", {1, 2, 4}},        {"warps_p", {1, 2, 4, 7, 8}},   {"tile_q", {8, 16, 32}},
          {"tile_k", {16, 32, 48, 64}}, {"repeat", {1, 2, 3, 4, 6, 8}}, {"occupancy", {0, 2, 3, 4}}};
}

/// The patch of the image that a tile reads, and the weights beside it.
struct Patch {
  std::int64_t pixel_bytes;
  /// The MMAs, each 32 bytes of K, that cover one row of the filter.
  std::int64_t row_steps;
  std::int64_t height;
  std::int64_t width;

  Patch(const Conv2d& conv, std::int64_t tile_height, std::int64_t tile_width)
      // Fragment rows must start at multiples of 16 bytes, so 8-byte pixels need windows that start at even
      // ones.
      : pixel_bytes(
            conv.c * conv.element_bytes() <= 8 && conv.stride_x % 2 == 0 && conv.dilation_x == 1 ? 8 : 16),
        row_steps(ceil_div(conv.s * pixel_bytes, 32)),
        height((tile_height - 1) * conv.stride_y + conv.window_height()),
        width((tile_width - 1) * conv.stride_x + (row_steps * 32 / pixel_bytes - 1) * conv.dilation_x + 1) {}

  [[nodiscard]] std::int64_t bytes() const { return product({height, width, pixel_bytes}); }
  [[nodiscard]] std::int64_t weight_bytes(const Conv2d& conv, std::int64_t columns) const {
    return product({conv.r, row_steps, columns, 32});
  }
};

bool has_small_pixels(const Conv2d& conv) { return conv.groups == 1 && conv.c * conv.element_bytes() <= 16; }

bool suits(const Conv2d& conv, const Target& target) {
  // Where windows do not overlap, a patch saves no loads.
  return gemm::has_mma(gemm::MmaKind::Sync, conv.math.dtype, target) && has_small_pixels(conv) &&
         conv.r * conv.s > conv.stride_y * conv.stride_x && conv.s <= 32;
}

std::optional<KernelCost> cost(const Conv2d& conv, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t warp_rows = knobs.warp_p * knobs.tile_q;
  const std::int64_t tile_height = knobs.warp_p * knobs.warps_p;
  const std::int64_t tiles = conv.n * ceil_div(conv.p(), tile_height) * ceil_div(conv.q(), knobs.tile_q);
  if (warp_rows % 16 != 0 || warp_rows > 64 || is_oversized(knobs.tile_k, 16, conv.k) ||
      is_oversized(tile_height, knobs.warp_p, conv.p()) || knobs.repeat > tiles) {
    return std::nullopt;
  }
  const Patch patch(conv, tile_height, knobs.tile_q);
  const double repeat = real(knobs.repeat);
  const double instructions = real(conv.r * patch.row_steps * knobs.warps_p);
  const double fragments = real(warp_rows + knobs.tile_k) / 16;
  const double pixels = real(patch.height) * real(patch.width);
  const double outputs = real(tile_height * knobs.tile_q * knobs.tile_k);
  const double bytes = real(conv.element_bytes());
  const double channels = real(conv.c);
  const std::int64_t weight_bytes = patch.weight_bytes(conv, knobs.tile_k);
  const double mmas = instructions * real(warp_rows * knobs.tile_k) / 128;

  const KernelCost cost{
      .blocks = ceil_div(tiles, knobs.repeat) * ceil_div(conv.k, knobs.tile_k),
      .threads = 32 * knobs.warps_p,
      .registers = 40 + warp_rows * knobs.tile_k / 32 + (warp_rows + knobs.tile_k) / 3,
      .shared_bytes = saturating_add(patch.bytes(), weight_bytes),
      .occupancy = knobs.occupancy,
      .math_cycles = repeat * gemm::mma_sync_cycles(conv.math.dtype, conv.math.accumulator(), target,
                                                    mmas * 128 * 32 / bytes),
      .issue_cycles = repeat * ((mmas + instructions * fragments) / 4 +
                                (pixels * (20 + 3 * channels) + outputs * 3) / 128),
      .shared_cycles = repeat * (instructions * fragments * 4 + pixels * channels / 16),
      .l2_bytes = real(weight_bytes) + repeat * bytes * (2 * pixels * channels + 1.5 * outputs),
      .trips = 0.5 + repeat * (1.5 + pixels / real(256 * knobs.warps_p)),
      .footprint_bytes = gemm_of(conv).footprint_bytes()};
  return register_cap_is_sensible(cost, target) ? std::optional(cost) : std::nullopt;
}

Schedule schedule(const Conv2d& /*conv*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  Schedule schedule;
  schedule.steps = {step::Split{"p", knobs.warp_p * knobs.warps_p, "p_block", "p_tile"},
                    step::Split{"p_tile", knobs.warp_p, "warp", "p_part"},
                    step::Split{"q", knobs.tile_q, "q_block", "q_tile"},
                    step::Split{"k", knobs.tile_k, "k_block", "k_tile"},
                    step::Fuse{{"n", "p_block", "q_block"}, "patch"},
                    step::Split{"patch", knobs.repeat, "patch_block", "patch_step"},
                    step::Fuse{{"g", "patch_block", "k_block"}, "block"},
                    step::Bind{"block", LaunchAxis::BlockX},
                    step::Bind{"warp", LaunchAxis::ThreadX},
                    step::Serial{"patch_step"},
                    step::Stage{"input", MemorySpace::Shared},
                    step::Stage{"weight", MemorySpace::Shared},
                    step::Vectorize{"k_tile"},
                    step::Call{"stem_conv", {"r", "s", "c", "p_part", "q_tile", "k_tile"}}};
  if (knobs.occupancy > 0) schedule.steps.emplace_back(step::Occupancy{knobs.occupancy});
  return schedule;
}

Buffer stem_weights(const Conv2d& conv, const Patch& patch, std::int64_t columns) {
  const std::int64_t chunk_taps = 16 / patch.pixel_bytes;
  Packing packing{
      .source = "weight",
      .view = {conv.k, conv.r, conv.s, conv.c},
      .dims = {
          {0, columns, ceil_div(conv.k, columns)}, {1, 1, conv.r}, {2, 2 * chunk_taps, patch.row_steps}}};
  const auto fragment =
      gemm::b_fragment_dims(0, columns, gemm::mma_run(conv.math.dtype, columns), {2, chunk_taps, 2});
  packing.dims.insert(packing.dims.end(), fragment.begin(), fragment.end());
  packing.dims.push_back({2, 1, chunk_taps});
  packing.dims.push_back({3, 1, patch.pixel_bytes / conv.element_bytes()});
  return packed_buffer("packed_weight", conv.math.dtype, std::move(packing));
}

Routine fit(const Conv2d& conv, const Stage& stage) {
  require(has_small_pixels(conv), "it takes one group, of at most 16 bytes a pixel");
  const LoopForm form(stage, schedule(conv, kAnyKnobs), kAcrossBlocks, {"n", "p_block", "q_block", "k_block"},
                      {"warp"});
  form.require_placed("g", kAcrossBlocks);
  require_no_idle_threads(stage);
  require(pipeline_stages_of(stage, "input", MemorySpace::Shared) == 1 &&
              pipeline_stages_of(stage, "weight", MemorySpace::Shared) == 1,
          "input and weight have one pipeline stage each");

  const std::int64_t height = form["p_tile"].extent;
  const std::int64_t width = form["q_tile"].extent;
  const Loop& columns = form["k_tile"];
  const Patch patch(conv, height, width);
  Routine routine = direct_routine(conv, columns.extent, columns.vectorized,
                                   "kernels/ops/conv2d/stem_conv.cuh", "kf::StemConv");
  gemm::use_warp_mma(conv.math.dtype, conv.math.accumulator(), form["p_part"].extent * width, columns.extent,
                     routine);
  routine.add({{"kThreads", 32 * form["warp"].extent},
               {"kTileHeight", height},
               {"kTileWidth", width},
               {"kTileN", columns.extent},
               {"kWarpHeight", form["p_part"].extent},
               {"kRun", gemm::mma_run(conv.math.dtype, columns.extent)},
               {"kTransposeB", 0},
               {"kPixelBytes", patch.pixel_bytes},
               {"kPatchHeight", patch.height},
               {"kPatchWidth", patch.width},
               {"kRowSteps", patch.row_steps},
               {"kRowUnroll", conv.r * patch.row_steps <= 16 ? conv.r : 1}});
  routine.coordinates = form.coordinates();
  routine.shared = {{"weight", patch.weight_bytes(conv, columns.extent)},
                    {"input", patch.bytes(), "kWeightBytes"}};
  routine.workspaces.push_back(stem_weights(conv, patch, columns.extent));
  return routine;
}

}  // namespace

Family stem_family(const Conv2d& conv) {
  return family_for(conv, "stem", "stem_conv", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::conv2d
