// GEMM on wgmma, with tiles of consecutive rows: those of kernels/gemm/wgmma_tiles.cuh.

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/wgmma.h"

namespace kernfit::gemm {
namespace {

/// The loader of A, unless A's rows lie in memory as they are.
const Im2colLoader* windows_of(const Gemm& gemm) {
  const Im2colLoader* in = gemm.im2col();
  const bool plain = in == nullptr || (gemm.taps() == 1 && in->stride_y * in->stride_x == 1 &&
                                       in->p == in->h && in->q == in->w);
  return plain ? nullptr : in;
}

TensorMap rows_map(std::int64_t columns, std::int64_t rows, std::int64_t pitch,
                   std::vector<std::int64_t> box) {
  box.resize(4, 1);
  return {
      .sizes = {columns, rows, 1, 1}, .strides = {pitch, pitch * rows, pitch * rows}, .box = std::move(box)};
}

TensorMap im2col_map(const Im2colLoader& in, std::vector<std::int64_t> box) {
  return {.sizes = {in.channels, in.w, in.h, in.images},
          .strides = {in.pitch, in.pitch * in.w, in.pitch * in.w * in.h},
          .box = std::move(box),
          .steps = {1, in.stride_x, in.stride_y, 1},
          .lower_corner = {-in.pad_left, -in.pad_top},
          .upper_corner = {in.pad_right - in.window_width() + 1, in.pad_bottom - in.window_height() + 1}};
}

TensorMap part_map(const Gemm& gemm, const ConcatLoader::Part& part, std::int64_t box_rows) {
  if (part.stride == 1) return rows_map(part.c, gemm.m, part.pitch, {chunk_of(gemm), box_rows});
  Im2colLoader image{{.h = part.h, .w = part.w, .stride_y = part.stride, .stride_x = part.stride},
                     gemm.concat()->images,
                     part.c};
  image.pitch = part.pitch;
  return im2col_map(image, {chunk_of(gemm), box_rows});
}

bool tma_can_load(const Gemm& gemm) {
  if (!gemm.b.packed()) return false;
  if (const ConcatLoader* concat = gemm.concat()) {
    const auto& [first, second] = concat->parts;
    return first.c % chunk_of(gemm) == 0 && first.upsample * second.upsample == 1 &&
           std::max(first.stride, second.stride) <= 8;
  }
  const Im2colLoader* in = gemm.im2col();
  if (in == nullptr) return std::get<StridedLoader>(gemm.a.loader).k_stride == 1;
  // The limits of cuTensorMapEncodeIm2col.
  return std::max(in->stride_x, in->stride_y) <= 8 &&
         std::max({in->pad_left, in->pad_top, in->pad_right, in->pad_bottom, in->window_width(),
                   in->window_height()}) <= 127;
}

bool suits(const Gemm& gemm, const Target& target) { return wgmma_suits(gemm, target) && tma_can_load(gemm); }

std::int64_t all_loads(const Gemm& gemm) { return gemm.taps() * ceil_div(gemm.channels(), chunk_of(gemm)); }

std::optional<TileA> tile_of(const Gemm& gemm, std::int64_t rows, std::int64_t splits) {
  if (rows > kLargestTileM || rows % std::lcm(8 * splits, row_step(gemm)) != 0 ||
      all_loads(gemm) % splits != 0)
    return std::nullopt;
  return TileA{.count = ceil_div(gemm.m, rows),
               .m = rows,
               .loaded_rows = rows,
               .read_rows = rows,
               .stored_rows = rows / splits,
               .loads = all_loads(gemm) / splits,
               .splits = splits};
}

std::optional<WgmmaTiling> tiling_of(const Gemm& gemm, KnobValues values) {
  const std::int64_t rows = values[0];
  const std::int64_t splits = values[1];
  const std::optional<TileA> tile = tile_of(gemm, rows, splits);
  // A smaller tile would need no more tiles.
  if (!tile || tile->count * (rows - std::lcm(8 * splits, row_step(gemm))) >= gemm.m) return std::nullopt;
  return wgmma_tiling(gemm, *tile, knobs_from<WgmmaKnobs>(values.subspan(2)));
}

std::optional<KernelCost> cost(const Gemm& gemm, const Target& target, KnobValues values) {
  return wgmma_cost(gemm, target, tiling_of(gemm, values));
}

Schedule schedule_of(const Gemm& gemm, const WgmmaTiling& tiling) {
  const Axis channel = Axis::of(gemm.axes.k.loops.back());
  step::Fuse loads{{gemm.axes.k.loops.begin(), gemm.axes.k.loops.end()}, "t"};
  loads.loops.back() = channel["chunk"];
  Schedule schedule;
  gemm.axes.m.fuse(schedule);
  schedule.add({step::Split{gemm.axes.m.name, tiling.tile.m, "m_block", "m_tile"},
                channel.split("", chunk_of(gemm), "chunk", "part")});
  if (loads.loops.size() > 1) schedule.add({loads});
  schedule.add(
      {step::Split{loads.loops.size() > 1 ? "t" : channel["chunk"], tiling.tile.loads, "t_block", "t_step"}});
  return finish_wgmma_schedule(gemm, tiling, std::move(schedule),
                               {"wgmma_gemm", {"t_step", channel["part"], "m_tile"}}, true);
}

Schedule schedule(const Gemm& gemm, KnobValues values) {
  return schedule_of(gemm, required_tiling(tiling_of(gemm, values)));
}

Routine fit(const Gemm& gemm, const Stage& stage) {
  require(tma_can_load(gemm), "it needs packed weights, an untransposed input, and strides of at most 8");
  const LoopForm form = wgmma_form(gemm, stage, schedule_of(gemm, {}));
  const std::optional<TileA> tile = tile_of(gemm, form["m_tile"].extent, form["t_block"].extent);
  if (!tile || tile->loads != form["t_step"].extent)
    throw BrokenRule(
        "a tile has up to 256 rows, a multiple of 8 for each CTA of split-K and of 16 for integers, and the "
        "splits must be equal");
  const auto sized = [&rows = form[gemm.axes.m.name]](const TensorMap& map) {
    return following(rows, map.lower_corner.empty() ? 1 : 3, map);
  };
  const TensorMap output = sized(rows_map(gemm.n, gemm.m, gemm.output.pitch, {kSlab, tile->stored_rows}));
  if (const ConcatLoader* concat = gemm.concat()) {
    const auto map_of = [&](std::size_t part) {
      return sized(part_map(gemm, concat->parts.at(part), tile->m));
    };
    Routine routine = fit_wgmma(gemm, stage, form, *tile, "ConcatTile", map_of(0), output);
    routine.buffers.emplace_back("second_map");
    add_map(in_bytes(map_of(1), gemm.a.dtype), "second_map", "second", routine);
    return routine;
  }
  const Im2colLoader* windows = windows_of(gemm);
  const std::vector box = {chunk_of(gemm), tile->m};
  const std::int64_t pitch = gemm.im2col() != nullptr ? gemm.im2col()->pitch : gemm.k;
  return fit_wgmma(
      gemm, stage, form, *tile, windows != nullptr ? "Im2colTile" : "RowTile",
      sized(windows != nullptr ? im2col_map(*windows, box) : rows_map(gemm.k, gemm.m, pitch, box)), output);
}

}  // namespace

Family wgmma_family(const Gemm& gemm) {
  std::vector<std::int64_t> rows;
  for (std::int64_t count = 8; count <= kLargestTileM; count += 8) rows.push_back(count);
  return with_wgmma_knobs(family_for(gemm, "wgmma", "wgmma_gemm",
                                     {{"tile_m", rows}, {"split_k", {1, 2, 3, 4, 6, 8}}}, suits, cost,
                                     schedule, fit));
}

}  // namespace kernfit::gemm
