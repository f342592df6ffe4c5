#include "kernels/gemm/gemm.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace kernfit::conv2d {
namespace {

constexpr std::int64_t kMostCopiesPerThread = 32;

/// The member that gives the place along `axis` of each element of a tile of weights.
std::string place_member(std::string_view name, std::int64_t axis, std::span<const Packing::Dim> tile_dims) {
  std::string sum = "0";
  std::int64_t inner = 1;
  for (auto dim = tile_dims.rbegin(); dim != tile_dims.rend();
       inner = saturating_multiply(inner, dim->extent), ++dim) {
    if (dim->axis == axis && dim->extent > 1)
      sum += fmt::format(" + i / {} % {} * {}", inner, dim->extent, dim->step);
  }
  return fmt::format("  static KF_DEVICE unsigned {}(unsigned i) {{ return {}; }}\n", name, sum);
}

std::int64_t owned_runs(const GemmTiling& tiling) {
  return ceil_div(product({tiling.part_rows, tiling.part_columns}) / tiling.lanes / tiling.run,
                  tiling.slices);
}

/// What a block of a cluster receives: the parts of its share of the warps, after a barrier.
std::int64_t received_bytes(const GemmTiling& tiling) {
  return 16 + product({round_up(ceil_div(tiling.threads(), 32), tiling.splits), 32, owned_runs(tiling),
                       tiling.run, 4});
}

void declare_shared(const Conv2d& conv, const GemmTiling& tiling, Routine& routine) {
  const std::int64_t row_bytes = product({tiling.slots, tiling.terms, conv.element_bytes()});
  // The slices' sums reuse the ring.
  routine.shared = {
      {"input", saturating_multiply(std::max(tiling.rows, tiling.input_pitch), row_bytes)},
      {"weight", saturating_multiply(tiling.columns, row_bytes)},
      {"partial sums", std::max<std::int64_t>(tiling.slice_bytes() - tiling.ring_bytes(conv), 0)}};
}

void declare_splits(const Conv2d& conv, const GemmTiling& tiling, bool clustered, Routine& routine) {
  routine.members += fmt::format("  template <class P>\n  using Splits = kf::{}Splits<P>;\n",
                                 clustered ? "Cluster" : "Global");
  if (clustered) {
    routine.constants.push_back({"kPartsArrived", routine.shared_bytes()});
    routine.shared.push_back({"the cluster's sums", received_bytes(tiling)});
  }
  const bool split = tiling.splits > 1 && !clustered;
  routine.buffers.emplace_back(split ? "partials" : "");
  routine.buffers.emplace_back(split ? "arrivals" : "");
  if (!split) return;
  routine.workspaces.push_back(
      {.name = "partials",
       .role = BufferRole::Scratch,
       .shape = {tiling.tiles(conv), tiling.splits, owned_runs(tiling), tiling.threads(), tiling.run}});
  routine.workspaces.push_back(
      {.name = "arrivals", .role = BufferRole::Zeroed, .shape = {tiling.tiles(conv)}});
}

}  // namespace

Gemm gemm_of(const Conv2d& conv) {
  const Conv2d merged = conv.with_merged_pixels();
  const DType dtype = conv.math.dtype;
  return {.conv = merged,
          .group_stride = merged.group_channels(),
          .pixel_stride = merged.c,
          .input_vector = widest_vector(dtype, merged.group_channels()),
          .weight_vector = widest_vector(dtype, merged.group_channels()),
          .output_vector = widest_vector(dtype, conv.columns()),
          .outclassed = conv.group_channels() == 1 && conv.columns() < 8};
}

Family in_clusters(Family (*family_of)(const Gemm&), Gemm gemm, std::string_view name) {
  gemm.clustered = true;
  Family family = family_of(gemm);
  family.name = name;
  // Storing to another block's shared memory came with CUDA 12.1.
  family.suits = [suits = family.suits](const Target& target) {
    return suits(target) && target.cluster_blocks >= 8 && (target.cuda == 0 || target.cuda >= 12010);
  };
  std::ranges::find(family.knobs, "split_k", &Knob::name)->values = {2, 3, 4, 6, 8};
  return family;
}

void fuse_axis(const GemmAxis& axis, Schedule& schedule) {
  if (axis.loops.size() > 1)
    schedule.steps.emplace_back(step::Fuse{{axis.loops.begin(), axis.loops.end()}, axis.name});
}

std::int64_t GemmTiling::threads() const {
  return product({rows / part_rows, columns / part_columns, slices, lanes});
}

std::int64_t GemmTiling::tiles(const Conv2d& conv) const {
  return conv.groups * ceil_div(conv.pixels(), rows) * ceil_div(conv.columns(), columns);
}

std::int64_t GemmTiling::ring_bytes(const Conv2d& conv) const {
  return product({slots, std::max(rows, input_pitch) + columns, terms, conv.element_bytes()});
}

std::int64_t GemmTiling::slice_bytes() const { return slices > 1 ? product({slices, rows, columns, 4}) : 0; }

bool GemmTiling::divide_terms(const Conv2d& conv, std::int64_t split_k, std::int64_t stages) {
  const std::int64_t all_steps = ceil_div(conv.terms(), terms);
  steps = ceil_div(all_steps, split_k);
  splits = ceil_div(all_steps, steps);
  slots = std::min(stages, steps);
  return splits == split_k && stages <= std::max<std::int64_t>(steps, 2);
}

std::optional<KernelCost> gemm_cost(const Gemm& gemm, const Target& target, const GemmTiling& tiling) {
  const Conv2d& conv = gemm.conv;
  const std::int64_t threads = tiling.threads();
  const std::int64_t tiles = tiling.tiles(conv);
  const std::int64_t vector = tiling.input_pitch > 0 ? 1 : gemm.input_vector;
  const std::int64_t input_copies = ceil_div(tiling.rows * tiling.terms / vector, threads);
  const std::int64_t weight_copies = ceil_div(tiling.columns * tiling.terms / tiling.weight_vector, threads);
  const bool async = target.arch >= 80;
  if (threads % 32 != 0 || input_copies + weight_copies > kMostCopiesPerThread) return std::nullopt;
  if (tiling.splits > 1 && tiles >= 8 * target.sm_count) return std::nullopt;
  // Without asynchronous copies, only one tile is ever on its way.
  if (!async && tiling.slots > 2) return std::nullopt;

  const auto steps = static_cast<double>(tiling.steps);
  const auto bytes = static_cast<double>(conv.element_bytes());
  const auto live_rows = static_cast<double>(std::min(tiling.rows, conv.pixels()));
  const auto columns = static_cast<double>(tiling.columns);
  const double step_bytes = static_cast<double>((tiling.rows + tiling.columns) * tiling.terms) * bytes;
  const double outputs = live_rows * columns / static_cast<double>(tiling.splits);
  const bool residual = conv.math.epilogue.has(Epilogue::Kind::Add);
  const bool held = !async || vector * conv.element_bytes() < 4;

  KernelCost cost{.blocks = tiles * tiling.splits,
                  .threads = threads,
                  .registers = 24 + (conv.r * conv.s > 1 ? 3 : 1) * std::min<std::int64_t>(input_copies, 16) +
                               (held ? ceil_div(vector * conv.element_bytes(), 4) * input_copies : 0) +
                               (async ? 0 : 4 * weight_copies) + (gemm.packed ? 0 : weight_copies),
                  .shared_bytes = std::max(tiling.ring_bytes(conv), tiling.slice_bytes()),
                  .footprint_bytes = conv.footprint_bytes()};
  const auto copy_instructions = static_cast<double>((conv.r * conv.s > 1 ? 8 : 4) * input_copies +
                                                     (gemm.packed ? 2 : 6) * weight_copies);
  const double setup_instructions = 60 + 15 * static_cast<double>(input_copies);
  cost.issue_cycles =
      static_cast<double>(threads) / 128 * (setup_instructions + steps * (copy_instructions + 20)) +
      outputs * 3 / 128;
  cost.shared_cycles = (steps * step_bytes + 2 * static_cast<double>(tiling.slice_bytes())) / 128;
  // Rows shorter than a cache line waste a share of every request.
  const double line_waste = 1 + 16 / (static_cast<double>(tiling.terms) * bytes);
  cost.l2_bytes = steps * static_cast<double>(tiling.terms) * bytes * (live_rows * line_waste + columns) +
                  outputs * bytes * (residual ? 2.5 : 1.5);
  const auto refills = static_cast<double>(tiling.steps - tiling.slots);
  cost.trips = 1.5 + 0.06 * steps + 0.5 * refills / static_cast<double>(tiling.slots) + (residual ? 1 : 0) +
               (tiling.slices > 1 ? 0.3 : 0) + (held ? 0.3 * steps : 0);
  if (gemm.clustered) {
    cost.shared_bytes += received_bytes(tiling);
    cost.blocks = blocks_in_clusters(cost.blocks, tiling.splits);
    cost.trips += 2.2 + static_cast<double>(received_bytes(tiling)) / 5850;
  } else if (tiling.splits > 1) {
    // Every block writes its sums, and the last one reads them all.
    const double partial_bytes = live_rows * columns * 4;
    cost.l2_bytes += 2 * partial_bytes;
    cost.trips += 3.5 + partial_bytes * static_cast<double>(tiling.splits) / 32768;
  }
  return cost;
}

Schedule gemm_schedule(const Gemm& gemm, const GemmTiling& tiling, std::int64_t occupancy) {
  const std::string& m = gemm.row_axis.name;
  const std::string& k = gemm.column_axis.name;
  const std::string& t = gemm.term_axis.name;
  Schedule schedule;
  for (const GemmAxis* axis : {&gemm.row_axis, &gemm.column_axis, &gemm.term_axis})
    fuse_axis(*axis, schedule);
  schedule.steps.insert(schedule.steps.end(),
                        {step::Split{m, tiling.rows, m + "_block", m + "_tile"},
                         step::Split{k, tiling.columns, k + "_block", k + "_tile"},
                         step::Split{t, tiling.steps * tiling.terms, t + "_block", t + "_share"},
                         step::Split{t + "_share", tiling.terms, t + "_step", t + "_tile"},
                         step::Split{t + "_tile", tiling.terms / tiling.slices, t + "_slice", t + "_part"}});
  // One grid axis has no 65535 limit. Neighbouring blocks share their input rows in L2.
  step::Fuse blocks{{gemm.group_axis.name, m + "_block", k + "_block"}, "block"};
  if (gemm.clustered) {
    schedule.steps.insert(schedule.steps.end(),
                          {step::Bind{t + "_block", LaunchAxis::BlockY}, step::Cluster{t + "_block"}});
  } else {
    blocks.loops.push_back(t + "_block");
  }
  schedule.steps.insert(schedule.steps.end(), {blocks, step::Bind{"block", LaunchAxis::BlockX},
                                               step::Stage{"input", MemorySpace::Shared, tiling.slots},
                                               step::Stage{"weight", MemorySpace::Shared, tiling.slots},
                                               step::Vectorize{t + "_part"}});
  if (occupancy > 0) schedule.steps.emplace_back(step::Occupancy{occupancy});
  return schedule;
}

Routine fit_gemm(const Gemm& gemm, const Stage& stage, const GemmLevels& levels, GemmTiling& tiling) {
  const Conv2d& conv = gemm.conv;
  const auto [group] = levels_of(stage, gemm.group_axis.loops, kAcrossBlocks);
  const auto [splits, steps, slices, part] =
      levels_of(stage, gemm.term_axis.loops, kAcrossBlocks, kInRoutine, kOnThreads, kInRoutine);
  require_no_idle_threads(stage);
  const std::int64_t slots = slots_of(stage, "input", MemorySpace::Shared);
  require(slots == slots_of(stage, "weight", MemorySpace::Shared),
          "input and weight need the same number of slots");
  require(slots > 1 || steps.extent == 1, "more than one step needs at least 2 slots");
  tiling.slices = slices.extent;
  tiling.terms = slices.extent * part.extent;
  tiling.splits = splits.extent;
  tiling.steps = steps.extent;
  tiling.slots = std::min(slots, steps.extent);
  require(std::has_single_bit(static_cast<std::uint64_t>(tiling.terms)) &&
              tiling.terms * conv.element_bytes() >= 16,
          "a tile's terms must be a power of two, and at least 16 bytes");

  Routine routine = base_routine(
      conv, {conv.columns(), tiling.columns, levels.vectorized_output ? gemm.output_vector : 1, gemm.layout},
      gemm.packed ? "packed_weight" : "weight");
  routine.constants.insert(routine.constants.end(), gemm.layout_constants.begin(),
                           gemm.layout_constants.end());
  routine.constants.insert(routine.constants.end(),
                           {{"kPixels", conv.pixels()},
                            {"kTerms", conv.terms()},
                            {"kGroupChannels", conv.group_channels()},
                            {"kGroupStride", gemm.group_stride},
                            {"kPixelStride", gemm.pixel_stride},
                            {"kTermStride", gemm.term_stride},
                            {"kInVector", part.vectorized && tiling.input_pitch == 0 ? gemm.input_vector : 1},
                            {"kInputPitch", tiling.input_pitch},
                            {"kThreads", tiling.threads()},
                            {"kTileRows", tiling.rows},
                            {"kTileColumns", tiling.columns},
                            {"kTileTerms", tiling.terms},
                            {"kPartRows", tiling.part_rows},
                            {"kPartColumns", tiling.part_columns},
                            {"kSlices", tiling.slices},
                            {"kSplits", tiling.splits},
                            {"kSteps", tiling.steps},
                            {"kStages", tiling.slots},
                            {"kStepUnroll", steps.unrolled ? tiling.steps : 1}});
  routine.coordinates = {group.id,  levels.row_tiles.id, levels.column_tiles.id,
                         splits.id, levels.row_parts.id, levels.column_parts.id,
                         slices.id};
  declare_shared(conv, tiling, routine);
  const bool clustered = is_the_cluster(stage, splits.id);
  require(!clustered ||
              (tiling.threads() % 32 == 0 && std::ranges::count(stage.loops, kSerial, &Loop::placement) == 0),
          "the blocks of a cluster are whole warps, and take one tile each");
  declare_splits(conv, tiling, clustered, routine);
  routine.awaits = true;
  return routine;
}

void feed_weights(const Gemm& gemm, const GemmTiling& tiling, std::span<const Packing::Dim> tile_dims,
                  Routine& routine) {
  routine.members += fmt::format("  template <class P>\n  using WeightLoader = kf::{}<P>;\n",
                                 gemm.packed ? "PackedLoader" : "GatheringLoader");
  if (!gemm.packed) {
    routine.constants.push_back({"kWeightVector", tiling.weight_vector});
    routine.members += place_member("weight_column", kColumnAxis, tile_dims) +
                       place_member("weight_term", kTermAxis, tile_dims);
    return;
  }
  // One contiguous image for each tile, in the order in which a block takes them.
  const Conv2d& conv = gemm.conv;
  Packing packing{.source = "weight",
                  .view = {conv.groups, conv.columns(), conv.terms()},
                  .dims = {{0, 1, conv.groups},
                           {kColumnAxis, tiling.columns, ceil_div(conv.columns(), tiling.columns)},
                           {kTermAxis, tiling.terms, tiling.splits * tiling.steps}}};
  packing.dims.insert(packing.dims.end(), tile_dims.begin(), tile_dims.end());
  if (gemm.weights_by_term) {
    std::swap(packing.view[kColumnAxis], packing.view[kTermAxis]);
    for (Packing::Dim& dim : std::span(packing.dims).subspan(1))
      dim.axis = kColumnAxis + kTermAxis - dim.axis;
  }
  routine.workspaces.push_back(packed_buffer("packed_weight", conv.math.dtype, std::move(packing)));
}

}  // namespace kernfit::conv2d
