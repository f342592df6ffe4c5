// Hopper's implicit GEMM on runs of pixels: RowTile and Im2colTile in kernels/gemm/wgmma_tiles.cuh.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/gemm/wgmma.h"

namespace kernfit::conv2d {
namespace {

bool is_pointwise(const Conv2d& conv) {
  return conv.r == 1 && conv.s == 1 && conv.stride_y == 1 && conv.stride_x == 1 && conv.p() == conv.h &&
         conv.q() == conv.w;
}

TensorMap rows_map(std::int64_t channels, std::int64_t pixels, std::int64_t box_pixels) {
  return {.sizes = {channels, pixels, 1, 1},
          .strides = {2 * channels, 2 * channels * pixels, 2 * channels * pixels},
          .box = {kChunk, box_pixels, 1, 1}};
}

TensorMap im2col_map(const Conv2d& conv, std::int64_t box_pixels) {
  return {
      .sizes = {conv.c, conv.w, conv.h, conv.n},
      .strides = {2 * conv.c, 2 * conv.c * conv.w, 2 * conv.c * conv.w * conv.h},
      .box = {kChunk, box_pixels},
      .steps = {1, conv.stride_x, conv.stride_y, 1},
      .lower_corner = {-conv.pad_left, -conv.pad_top},
      .upper_corner = {conv.pad_right - conv.window_width() + 1, conv.pad_bottom - conv.window_height() + 1}};
}

/// The limits are those of cuTensorMapEncodeIm2col.
bool tma_can_load(const Gemm& gemm) {
  const Conv2d& conv = gemm.conv;
  const auto sizes = {conv.pad_left,   conv.pad_top,        conv.pad_right,
                      conv.pad_bottom, conv.window_width(), conv.window_height()};
  return gemm.packed && gemm.term_stride == 1 && std::max(conv.stride_x, conv.stride_y) <= 8 &&
         std::max(sizes) <= 127;
}

bool suits(const Gemm& gemm, const Target& target) {
  return wgmma_suits(gemm.conv, target) && tma_can_load(gemm);
}

std::int64_t all_loads(const Conv2d& conv) { return conv.r * conv.s * ceil_div(conv.c, kChunk); }

std::optional<PixelTile> tile_of(const Conv2d& conv, std::int64_t pixels, std::int64_t splits) {
  if (pixels > kMostTilePixels || pixels % (8 * splits) != 0 || all_loads(conv) % splits != 0)
    return std::nullopt;
  return PixelTile{.count = ceil_div(conv.pixels(), pixels),
                   .pixels = pixels,
                   .loaded_rows = pixels,
                   .read_rows = pixels,
                   .stored_rows = pixels / splits,
                   .loads = all_loads(conv) / splits,
                   .splits = splits};
}

std::optional<WgmmaTiling> tiling_of(const Conv2d& conv, KnobValues values) {
  const std::int64_t pixels = values[0];
  const std::int64_t splits = values[1];
  const std::optional<PixelTile> tile = tile_of(conv, pixels, splits);
  // A smaller tile would need no more tiles.
  if (!tile || tile->count * (pixels - 8 * splits) >= conv.pixels()) return std::nullopt;
  return wgmma_tiling(conv, *tile, knobs_from<WgmmaKnobs>(values.subspan(2)));
}

std::optional<KernelCost> cost(const Gemm& gemm, const Target& target, KnobValues values) {
  const std::optional<WgmmaTiling> tiling = tiling_of(gemm.conv, values);
  return tiling ? std::optional(wgmma_cost(gemm.conv, target, *tiling)) : std::nullopt;
}

Schedule schedule(const Gemm& gemm, KnobValues values) {
  const WgmmaTiling tiling = required_tiling(tiling_of(gemm.conv, values));
  const std::string& m = gemm.row_axis.name;
  const std::string c(gemm.term_axis.loops.back());
  std::vector<std::string> loads(gemm.term_axis.loops.begin(), gemm.term_axis.loops.end());
  loads.back() += "_chunk";
  Schedule schedule;
  fuse_axis(gemm.row_axis, schedule);
  schedule.steps.insert(schedule.steps.end(), {step::Split{m, tiling.tile.pixels, m + "_block", m + "_tile"},
                                               step::Split{c, kChunk, c + "_chunk", c + "_part"}});
  if (loads.size() > 1) schedule.steps.emplace_back(step::Fuse{loads, "t"});
  schedule.steps.emplace_back(
      step::Split{loads.size() > 1 ? "t" : loads.front(), tiling.tile.loads, "t_block", "t_step"});
  finish_wgmma_schedule(gemm, tiling, "wgmma_gemm",
                        {m + "_block", "t_block", {"t_step", c + "_part", m + "_tile"}}, schedule);
  return schedule;
}

Routine fit(const Gemm& gemm, const Stage& stage) {
  const Conv2d& conv = gemm.conv;
  require(tma_can_load(gemm), "it needs packed weights, an untransposed input, and strides of at most 8");
  const auto [row_tiles, rows] = halves_of(stage, axis_of(stage, gemm.row_axis.loops));
  std::vector<LoopId> loads;
  loads.reserve(gemm.term_axis.loops.size());
  for (const std::string_view loop : gemm.term_axis.loops) loads.push_back(axis_of(stage, {loop}));
  loads.back() = chunks_of(gemm, stage);
  const auto [splits, steps] = halves_of(stage, fusion_of(stage, loads));
  const std::int64_t pixels = level_at(stage, rows, kInRoutine).extent;
  const std::optional<PixelTile> tile = tile_of(conv, pixels, stage.loops[splits].extent);
  if (!tile || tile->loads != level_at(stage, steps, kInRoutine).extent)
    throw BrokenRule(
        "a tile has up to 256 pixels, a multiple of 8 for each split, and the splits must be equal");
  const bool pointwise = is_pointwise(conv);
  return fit_wgmma(gemm, stage,
                   {*tile, row_tiles, splits, pointwise ? "RowTile" : "Im2colTile",
                    pointwise ? rows_map(conv.c, conv.pixels(), pixels) : im2col_map(conv, pixels),
                    rows_map(conv.k, conv.pixels(), tile->stored_rows)});
}

}  // namespace

Family wgmma_family(const Gemm& gemm) {
  std::vector<std::int64_t> pixels;
  for (std::int64_t count = 8; count <= kMostTilePixels; count += 8) pixels.push_back(count);
  Family family =
      family_for(gemm, "wgmma", "wgmma_gemm", {{"tile_m", pixels}, {"split_k", {1, 2, 3, 4, 6, 8}}}, suits,
                 cost, schedule, fit);
  add_wgmma_knobs(family);
  return family;
}

}  // namespace kernfit::conv2d
