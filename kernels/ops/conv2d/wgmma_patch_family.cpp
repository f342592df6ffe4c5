// Hopper's convolution on whole rows of images, loaded once for all taps: PatchTile in
// kernels/ops/conv2d/wgmma_patch.cuh.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/gemm/wgmma.h"
#include "kernels/ops/conv2d/routine.h"

namespace kernfit::conv2d {
namespace {

/// A convolution, and the same as a GEMM.
struct Layer : Conv2d {
  gemm::Gemm gemm;
};

/// Of a tensor map's box, along any axis.
constexpr std::int64_t kLongestBox = 256;

/// Adjacent rows share the padding between them.
std::int64_t pitch_of(const Conv2d& conv) {
  return std::max(conv.w + std::max(conv.pad_left, conv.pad_right), conv.q());
}

bool has_patches(const Conv2d& conv) {
  return conv.stride_y == 1 && conv.stride_x == 1 && conv.r * conv.s > 1 && pitch_of(conv) <= kLongestBox;
}

bool suits(const Layer& conv, const Target& target) {
  return wgmma_suits(conv.gemm, target) && has_patches(conv);
}

std::optional<gemm::TileA> tile_of(const Layer& conv, std::int64_t images, std::int64_t rows) {
  const std::int64_t line = saturating_multiply(images, pitch_of(conv));
  const std::int64_t places = saturating_multiply(rows, line);
  const std::int64_t live = places - (pitch_of(conv) - conv.q());
  if (live > gemm::kLargestTileM || rows + conv.window_height() - 1 > kLongestBox) return std::nullopt;
  return gemm::TileA{.count = ceil_div(conv.n, images) * ceil_div(conv.p(), rows),
                     .m = round_up(live, row_step(conv.gemm)),
                     .loaded_rows = places + (conv.window_height() - 1) * line,
                     .trailing_rows = conv.w + conv.pad_left + conv.pad_right - pitch_of(conv),
                     .read_rows = round_up(live, row_step(conv.gemm)) + (conv.window_height() - 1) * line +
                                  conv.window_width() - 1,
                     .stored_rows = places,
                     .loads = ceil_div(conv.c, chunk_of(conv.gemm)),
                     .taps = conv.r * conv.s};
}

std::optional<gemm::WgmmaTiling> tiling_of(const Layer& conv, KnobValues values) {
  const auto is_tight = [](std::int64_t size, std::int64_t extent) {
    return ceil_div(extent, size) * (size - 1) < extent;
  };
  const std::optional<gemm::TileA> tile = tile_of(conv, values[0], values[1]);
  if (!tile || !is_tight(values[0], conv.n) || !is_tight(values[1], conv.p())) return std::nullopt;
  return wgmma_tiling(conv.gemm, *tile, knobs_from<gemm::WgmmaKnobs>(values.subspan(2)));
}

std::optional<KernelCost> cost(const Layer& conv, const Target& target, KnobValues values) {
  return wgmma_cost(conv.gemm, target, tiling_of(conv, values));
}

Schedule schedule_of(const Layer& conv, std::int64_t images, std::int64_t rows,
                     const gemm::WgmmaTiling& tiling) {
  return finish_wgmma_schedule(
      conv.gemm, tiling,
      {{step::Split{"n", images, "n_block", "n_tile"}, step::Split{"p", rows, "p_block", "p_tile"},
        step::Fuse{{"n_block", "p_block"}, "m_block"},
        step::Split{"c", chunk_of(conv.gemm), "c_chunk", "c_part"}}},
      {"wgmma_patch", {"c_chunk", "r", "s", "c_part", "p_tile", "n_tile", "q"}}, false);
}

Schedule schedule(const Layer& conv, KnobValues values) {
  return schedule_of(conv, values[0], values[1], required_tiling(tiling_of(conv, values)));
}

/// The images' axis comes before the rows', as in shared memory.
TensorMap patch_map(const Loop& images, std::int64_t height, std::int64_t width, std::int64_t channels,
                    std::int64_t pixel, std::vector<std::int64_t> box) {
  return gemm::following(images, 2,
                         {.sizes = {channels, width, images.extent, height},
                          .strides = {pixel, pixel * width * height, pixel * width},
                          .box = std::move(box)});
}

Routine fit(const Layer& conv, const Stage& stage) {
  require(has_patches(conv), "it needs a stride of 1, several taps, and padded rows of at most 256 pixels");
  const LoopForm form = wgmma_form(conv.gemm, stage, schedule_of(conv, 1, 1, {}));
  const std::int64_t images = form["n_tile"].extent;
  const std::int64_t rows = form["p_tile"].extent;
  const std::optional<gemm::TileA> tile = tile_of(conv, images, rows);
  if (!tile) throw BrokenRule("a tile has at most 256 pixels, padding included");

  const std::int64_t pitch = pitch_of(conv);
  Routine routine =
      fit_wgmma(conv.gemm, stage, form, *tile, "PatchTile",
                patch_map(form["n"], conv.h, conv.w, conv.c, conv.input_pitch(),
                          {chunk_of(conv.gemm), pitch, images, rows + conv.window_height() - 1}),
                patch_map(form["n"], conv.p(), conv.q(), conv.k, conv.gemm.output.pitch,
                          {gemm::kSlab, pitch, images, rows}));
  routine.plug_in_header = "kernels/ops/conv2d/wgmma_patch.cuh";
  routine.add({{"kPitch", pitch}, {"kTileImages", images}, {"kTileHeight", rows}});
  return routine;
}

}  // namespace

Family wgmma_patch_family(const Conv2d& conv) {
  return gemm::with_wgmma_knobs(family_for(
      Layer{conv, gemm_of(conv)}, "wgmma_patch", "wgmma_patch",
      {{"tile_n", {1, 2, 3, 4, 6, 8, 16}}, {"tile_p", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16}}},
      suits, cost, schedule, fit));
}

}  // namespace kernfit::conv2d
