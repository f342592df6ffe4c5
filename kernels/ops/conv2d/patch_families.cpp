// Direct convolutions on mma.sync: kernels/ops/conv2d/patch_conv.cuh, and stem_conv.cuh for few channels.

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

struct Direct : Conv2d {
  /// Whether its pixels are whole vectors, and not a stem's.
  bool wide = false;
  gemm::MmaKind kind = gemm::MmaKind::Sync;

  [[nodiscard]] bool is_volta() const { return kind == gemm::MmaKind::Volta; }
  [[nodiscard]] const char* family() const {
    return is_volta() ? (wide ? "volta_patch" : "volta_stem") : (wide ? "patch" : "stem");
  }
  [[nodiscard]] const char* routine() const {
    return is_volta() ? family() : wide ? "patch_conv" : "stem_conv";
  }
  [[nodiscard]] double issues(double mmas, double fragments) const {
    return mmas * gemm::issues_per_mma(kind) + fragments * gemm::issues_per_fragment(kind);
  }
};

std::vector<Knob> knobs(bool wide) {
  using Values = std::vector<std::int64_t>;
  return {{"warp_p", wide ? Values{1, 2, 4, 8} : Values{1, 2, 4}},
          {"warps_p", wide ? Values{1, 2, 4, 5, 7, 8} : Values{1, 2, 4, 7, 8}},
          {"tile_q", {8, 16, 32}},
          {"tile_k", {16, 32, 48, 64}},
          {"repeat", {1, 2, 3, 4, 6, 8}},
          {"occupancy", {0, 2, 3, 4}}};
}

bool takes(const Direct& conv) {
  constexpr std::int64_t kWidestPixel = 256;
  constexpr std::int64_t kTallestWindow = 13;
  const std::int64_t pixel = conv.c * conv.element_bytes();
  if (!conv.wide) return StemPatch::takes(conv);
  return WidePatch::takes(conv) && pixel > 16 && pixel <= kWidestPixel && conv.r <= 7 &&
         std::max(conv.window_height(), conv.stride_y) <= kTallestWindow;
}

bool suits(const Direct& conv, const Target& target) {
  // Where windows do not overlap, a patch saves no loads.
  return gemm::has_mma(conv.kind, conv.math.dtype, target) && takes(conv) &&
         conv.r * conv.s > conv.stride_y * conv.stride_x && conv.s <= (conv.wide ? 7 : 32);
}

/// Replaces what a stem's cost says of its patch.
void cost_wide_patch(const Direct& conv, const Target& target, const Knobs& knobs, KernelCost& cost) {
  const WidePatch patch(conv, knobs.warp_p * knobs.warps_p, knobs.tile_q);
  const double repeat = real(knobs.repeat);
  const double rows = real(knobs.warp_p * knobs.tile_q);
  const double columns = real(knobs.tile_k);
  // A warp's steps of 32 bytes, for one row of the filter; and its loads and MMAs for all rows in each.
  const double steps = real(conv.s * patch.pixel_bytes / 32);
  const double shared_rows =
      real((knobs.warp_p - 1) * conv.stride_y + conv.window_height()) / real(knobs.warp_p);
  const double loads = (std::min(shared_rows, real(conv.r)) * rows + real(conv.r) * columns) / 16;
  const double mmas = real(conv.r) * rows * columns / 128;
  const double all_steps = repeat * steps * real(knobs.warps_p);
  const double outputs = repeat * rows * columns * real(knobs.warps_p);
  const double copied = repeat * real(patch.bytes()) + real(patch.weight_bytes(conv, knobs.tile_k));
  cost.registers = 36 + knobs.warp_p * knobs.tile_q * knobs.tile_k / 32 + conv.r * knobs.tile_k / 3;
  cost.shared_bytes = saturating_add(patch.bytes(), patch.weight_bytes(conv, knobs.tile_k));
  cost.math_cycles = gemm::mma_sync_cycles(conv.math.dtype, conv.math.accumulator(), target,
                                           all_steps * mmas * 128 * 32 / real(conv.element_bytes()));
  cost.issue_cycles = all_steps * conv.issues(mmas, loads) / 4 + (copied + outputs * 4) / 128;
  cost.shared_cycles = all_steps * loads * 4 * real(conv.stride_x > 1 ? 2 : 1) + copied / 128;
  cost.l2_bytes = 0.8 * copied + 1.5 * outputs * real(conv.element_bytes());
  cost.trips = 0.5 + repeat * (1.3 + steps * std::max(mmas, 4.0) / 70);
}

std::optional<KernelCost> cost(const Direct& conv, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t warp_rows = knobs.warp_p * knobs.tile_q;
  const std::int64_t tile_height = knobs.warp_p * knobs.warps_p;
  const std::int64_t tiles = conv.n * ceil_div(conv.p(), tile_height) * ceil_div(conv.q(), knobs.tile_q);
  if (warp_rows % 16 != 0 || warp_rows > (conv.wide && knobs.tile_k <= 32 ? 128 : 64) ||
      is_oversized(knobs.tile_k, 16, conv.k) || is_oversized(tile_height, knobs.warp_p, conv.p()) ||
      knobs.repeat > tiles) {
    return std::nullopt;
  }
  const StemPatch patch(conv, tile_height, knobs.tile_q);
  const double repeat = real(knobs.repeat);
  const double instructions = real(conv.r * patch.row_steps * knobs.warps_p);
  const double fragments = real(warp_rows + knobs.tile_k) / 16;
  const double pixels = real(patch.height) * real(patch.width);
  const double outputs = real(tile_height * knobs.tile_q * knobs.tile_k);
  const double bytes = real(conv.element_bytes());
  const double channels = real(conv.c);
  const std::int64_t weight_bytes = patch.weight_bytes(conv, knobs.tile_k);
  const double mmas = instructions * real(warp_rows * knobs.tile_k) / 128;

  KernelCost cost{.blocks = ceil_div(tiles, knobs.repeat) * ceil_div(conv.k, knobs.tile_k),
                  .threads = 32 * knobs.warps_p,
                  .registers = 40 + warp_rows * knobs.tile_k / 32 + (warp_rows + knobs.tile_k) / 3,
                  .shared_bytes = saturating_add(patch.bytes(), weight_bytes),
                  .occupancy = knobs.occupancy,
                  .math_cycles = repeat * gemm::mma_sync_cycles(conv.math.dtype, conv.math.accumulator(),
                                                                target, mmas * 128 * 32 / bytes),
                  .issue_cycles = repeat * (conv.issues(mmas, instructions * fragments) / 4 +
                                            (pixels * (20 + 3 * channels) + outputs * 3) / 128),
                  .shared_cycles = repeat * (instructions * fragments * 4 + pixels * channels / 16),
                  .l2_bytes = real(weight_bytes) + repeat * bytes * (2 * pixels * channels + 1.5 * outputs),
                  .trips = 0.5 + repeat * (1.5 + pixels / real(256 * knobs.warps_p)),
                  .footprint_bytes = gemm_of(conv).footprint_bytes()};
  if (conv.wide) cost_wide_patch(conv, target, knobs, cost);
  return register_cap_is_sensible(cost, target) ? std::optional(cost) : std::nullopt;
}

Schedule schedule(const Direct& conv, KnobValues values) {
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
                    step::Call{conv.routine(), {"r", "s", "c", "p_part", "q_tile", "k_tile"}}};
  if (knobs.occupancy > 0) schedule.steps.emplace_back(step::Occupancy{knobs.occupancy});
  return schedule;
}

void fit_stem(const Direct& conv, const StemPatch& patch, std::int64_t columns, Routine& routine) {
  patch.add_constants(routine);
  routine.add({{"kRowUnroll", conv.r * patch.row_steps <= 16 ? conv.r : 1}});
  routine.shared = {{"weight", patch.weight_bytes(conv, columns)}, {"input", patch.bytes(), "kPatch"}};
  routine.workspaces.push_back(patch.fragments(conv, columns, conv.kind));
}

void fit_wide(const Direct& conv, const WidePatch& patch, std::int64_t columns, Routine& routine) {
  const std::int64_t width = routine.constant("kTileWidth");
  require(width == 8 || width % 16 == 0, "a tile is 8 pixels wide, or a multiple of 16");
  patch.add_constants(routine);
  routine.add({{"kRowUnroll", conv.r * conv.s * patch.pixel_bytes / 32 <= 18 ? conv.s : 1}});
  routine.shared = {{"weight", patch.weight_bytes(conv, columns)}, {"input", patch.bytes(), "kPatch"}};
  routine.workspaces.push_back(patch.fragments(conv, columns, conv.kind));
}

Routine fit(const Direct& conv, const Stage& stage) {
  require(takes(conv),
          conv.wide
              ? "it takes one group, of 32 to 256 bytes a pixel in whole vectors, and up to 7 rows of taps"
              : "it takes one group, of at most 16 bytes a pixel, in f16 or wider");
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
  Routine routine =
      direct_routine(conv, columns.extent, columns.vectorized,
                     conv.wide ? "kernels/ops/conv2d/patch_conv.cuh" : "kernels/ops/conv2d/stem_conv.cuh",
                     conv.wide ? "kf::PatchConv" : "kf::StemConv");
  gemm::use_warp_mma(conv.math.dtype, conv.math.accumulator(), form["p_part"].extent * width, columns.extent,
                     routine, conv.kind);
  routine.add({{"kThreads", 32 * form["warp"].extent},
               {"kTileHeight", height},
               {"kTileWidth", width},
               {"kTileN", columns.extent},
               {"kWarpHeight", form["p_part"].extent},
               {"kRun", gemm::mma_run(conv.math.output_type(), columns.extent)},
               {"kTransposeB", 0}});
  routine.coordinates = form.coordinates();
  routine.calls_griddep_wait = true;
  conv.wide ? fit_wide(conv, {conv, height, width}, columns.extent, routine)
            : fit_stem(conv, {conv, height, width}, columns.extent, routine);
  return routine;
}

Family family_of(const Direct& conv) {
  return family_for(conv, conv.family(), conv.routine(), knobs(conv.wide), suits, cost, schedule, fit);
}

}  // namespace

Family stem_family(const Conv2d& conv, gemm::MmaKind kind) { return family_of({conv, false, kind}); }
Family patch_family(const Conv2d& conv, gemm::MmaKind kind) { return family_of({conv, true, kind}); }

}  // namespace kernfit::conv2d
