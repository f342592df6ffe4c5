// Hopper's convolution on whole rows of images, loaded once for all taps: PatchTile in
// kernels/gemm/wgmma_tiles.cuh.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/gemm/wgmma.h"

namespace kernfit::conv2d {
namespace {

/// Of a tensor map's box, along any axis.
constexpr std::int64_t kLongestBox = 256;

/// Adjacent rows share the padding between them.
std::int64_t pitch_of(const Conv2d& conv) {
  return std::max(conv.w + std::max(conv.pad_left, conv.pad_right), conv.q());
}

bool has_patches(const Conv2d& conv) {
  return conv.stride_y == 1 && conv.stride_x == 1 && conv.r * conv.s > 1 && pitch_of(conv) <= kLongestBox;
}

bool suits(const Gemm& gemm, const Target& target) {
  return wgmma_suits(gemm.conv, target) && has_patches(gemm.conv);
}

std::optional<PixelTile> tile_of(const Conv2d& conv, std::int64_t images, std::int64_t rows) {
  const std::int64_t line = saturating_multiply(images, pitch_of(conv));
  const std::int64_t places = saturating_multiply(rows, line);
  const std::int64_t live = places - (pitch_of(conv) - conv.q());
  if (live > kMostTilePixels || rows + conv.window_height() - 1 > kLongestBox) return std::nullopt;
  return PixelTile{
      .count = ceil_div(conv.n, images) * ceil_div(conv.p(), rows),
      .pixels = round_up(live, 8),
      .loaded_rows = places + (conv.window_height() - 1) * line,
      .trailing_rows = conv.w + conv.pad_left + conv.pad_right - pitch_of(conv),
      .read_rows = round_up(live, 8) + (conv.window_height() - 1) * line + conv.window_width() - 1,
      .stored_rows = places,
      .loads = ceil_div(conv.c, kChunk),
      .taps = conv.r * conv.s};
}

std::optional<WgmmaTiling> tiling_of(const Conv2d& conv, KnobValues values) {
  const auto is_tight = [](std::int64_t size, std::int64_t extent) {
    return ceil_div(extent, size) * (size - 1) < extent;
  };
  const std::optional<PixelTile> tile = tile_of(conv, values[0], values[1]);
  if (!tile || !is_tight(values[0], conv.n) || !is_tight(values[1], conv.p())) return std::nullopt;
  return wgmma_tiling(conv, *tile, knobs_from<WgmmaKnobs>(values.subspan(2)));
}

std::optional<KernelCost> cost(const Gemm& gemm, const Target& target, KnobValues values) {
  const std::optional<WgmmaTiling> tiling = tiling_of(gemm.conv, values);
  return tiling ? std::optional(wgmma_cost(gemm.conv, target, *tiling)) : std::nullopt;
}

Schedule schedule(const Gemm& gemm, KnobValues values) {
  Schedule schedule{
      {step::Split{"n", values[0], "n_block", "n_tile"}, step::Split{"p", values[1], "p_block", "p_tile"},
       step::Fuse{{"n_block", "p_block"}, "m_block"}, step::Split{"c", kChunk, "c_chunk", "c_part"}}};
  finish_wgmma_schedule(gemm, required_tiling(tiling_of(gemm.conv, values)), "wgmma_patch",
                        {"m_block", "", {"c_chunk", "r", "s", "c_part", "p_tile", "n_tile", "q"}}, schedule);
  return schedule;
}

/// The images' axis comes before the rows', as in shared memory.
TensorMap patch_map(std::int64_t images, std::int64_t height, std::int64_t width, std::int64_t channels,
                    std::vector<std::int64_t> box) {
  return {.sizes = {channels, width, images, height},
          .strides = {2 * channels, 2 * channels * width * height, 2 * channels * width},
          .box = std::move(box)};
}

Routine fit(const Gemm& gemm, const Stage& stage) {
  const Conv2d& conv = gemm.conv;
  require(has_patches(conv), "it needs a stride of 1, several taps, and padded rows of at most 256 pixels");
  const auto [image_tiles, image_loop] = halves_of(stage, axis_of(stage, {"n"}));
  const auto [row_tiles, row_loop] = halves_of(stage, axis_of(stage, {"p"}));
  const std::int64_t images = level_at(stage, image_loop, kInRoutine).extent;
  const std::int64_t rows = level_at(stage, row_loop, kInRoutine).extent;
  for (const std::string_view loop : {"q", "r", "s"}) level_at(stage, axis_of(stage, {loop}), kInRoutine);
  level_at(stage, chunks_of(gemm, stage), kInRoutine);
  const std::optional<PixelTile> tile = tile_of(conv, images, rows);
  if (!tile) throw BrokenRule("a tile has at most 256 pixels, padding included");

  const std::int64_t pitch = pitch_of(conv);
  Routine routine = fit_wgmma(
      gemm, stage,
      {*tile, fusion_of(stage, {image_tiles, row_tiles}), std::nullopt, "PatchTile",
       patch_map(conv.n, conv.h, conv.w, conv.c, {kChunk, pitch, images, rows + conv.window_height() - 1}),
       patch_map(conv.n, conv.p(), conv.q(), conv.k, {kChunk, pitch, images, rows})});
  routine.constants.insert(routine.constants.end(),
                           {{"kPitch", pitch}, {"kTileImages", images}, {"kTileHeight", rows}});
  return routine;
}

}  // namespace

Family wgmma_patch_family(const Conv2d& conv) {
  Family family = family_for(
      Gemm{.conv = conv}, "wgmma_patch", "wgmma_patch",
      {{"tile_n", {1, 2, 3, 4, 6, 8, 16}}, {"tile_p", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16}}},
      suits, cost, schedule, fit);
  add_wgmma_knobs(family);
  return family;
}

}  // namespace kernfit::conv2d
