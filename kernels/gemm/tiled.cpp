#include "kernels/gemm/tiled.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace kernfit::gemm {
namespace {

constexpr std::int64_t kMostCopiesPerThread = 32;
/// A thread's, for one tile. They are all unrolled.
constexpr std::int64_t kMostProducerLoads = 100;

/// The member that gives the place along `axis` of each element of a tile of B.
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

std::int64_t tiles_of(const Gemm& gemm, const Tiling& tiling) {
  return gemm.batch * ceil_div(gemm.m, tiling.m) * ceil_div(gemm.n, tiling.n);
}

/// The runs of outputs that a thread holds once the slices are added up.
std::int64_t owned_runs(const Tiling& tiling) {
  return ceil_div(product({tiling.part_m, tiling.part_n}) / tiling.lanes / tiling.run, tiling.slices);
}

/// A block's shared memory, in bytes.
struct SharedSizes {
  SharedSizes(const Gemm& gemm, const Tiling& tiling)
      : a_tile(product({std::max(tiling.m, tiling.a_pitch), tiling.k, size_of(gemm.a.dtype)})),
        b_tile(product({tiling.n, tiling.k, size_of(gemm.b.dtype)})),
        pipeline(saturating_multiply(tiling.stages, saturating_add(a_tile, b_tile))),
        sliced_k(tiling.slices > 1 ? product({tiling.slices, tiling.m, tiling.n, 4}) : 0),
        cluster(saturating_add(16, product({round_up(ceil_div(tiling.threads(), 32), tiling.splits), 32,
                                            owned_runs(tiling), tiling.run, 4}))) {}

  std::int64_t a_tile;
  std::int64_t b_tile;
  std::int64_t pipeline;
  /// The slices' accumulators, which reuse the pipeline's memory.
  std::int64_t sliced_k;
  /// For split-K in a cluster: a barrier, then all CTAs' accumulators for this CTA's share of the warps.
  std::int64_t cluster;
};

void declare_memory(const Gemm& gemm, const Tiling& tiling, bool clustered, Routine& routine) {
  const SharedSizes sizes(gemm, tiling);
  routine.add({{"kTileBytesA", sizes.a_tile}, {"kTileBytesB", sizes.b_tile}});
  routine.shared = {{"input", saturating_multiply(tiling.stages, sizes.a_tile)},
                    {"weight", saturating_multiply(tiling.stages, sizes.b_tile)},
                    {"partial sums", std::max<std::int64_t>(sizes.sliced_k - sizes.pipeline, 0)}};
  if (clustered) routine.shared.push_back({"the cluster's sums", sizes.cluster, "kPartialsBarrier"});
  routine.shared.push_back({"the rows' factors", gemm.a.row_norm > 0 ? 4 * tiling.m : 0, "kRowFactors"});
  routine.members += fmt::format("  using SplitK = kf::{}SplitK;\n", clustered ? "Cluster" : "Global");
  const bool global = tiling.splits > 1 && !clustered;
  routine.buffers.insert(routine.buffers.end(), {global ? "partials" : "", global ? "arrivals" : ""});
  if (!global) return;
  const std::int64_t tiles = tiles_of(gemm, tiling);
  routine.workspaces = {{.name = "partials",
                         .role = BufferRole::Scratch,
                         .shape = {tiles, tiling.splits, owned_runs(tiling), tiling.threads(), tiling.run}},
                        {.name = "arrivals", .role = BufferRole::Zeroed, .shape = {tiles}}};
}

/// What comes from DRAM a second time because L2 has lost it. Neighbouring blocks share a tile of A, and so
/// each wave of them streams through all of B.
double reread_bytes(const Gemm& gemm, const Target& target, const Tiling& tiling) {
  const double room = 512 * real(target.l2_kib);
  const double b_bytes = real(gemm.n) * real(gemm.k * size_of(gemm.b.dtype));
  if (b_bytes <= room) return 0;
  const double together = real(target.sm_count * std::max<std::int64_t>(512 / tiling.threads(), 1));
  const double tiles_n = real(ceil_div(gemm.n, tiling.n));
  const double b_passes = real(ceil_div(gemm.m, tiling.m)) / std::max(together / tiles_n, 1.0);
  const double a_bytes = real(gemm.m) * real(gemm.channels() * size_of(gemm.a.dtype));
  return real(gemm.batch) *
         (b_bytes * std::max(b_passes - 1, 0.0) + a_bytes * std::max(tiles_n / together - 1, 0.0));
}

bool takes_fused(const Gemm& gemm, const Tiling& tiling, std::int64_t a_copies) {
  const bool needs_all_of_k = gemm.output.next_n > 0 || gemm.a.row_norm > 0;
  return (gemm.output.next_n == 0 ||
          (tiling.n >= gemm.n && tiling.n * size_of(gemm.output.dtype) % 32 == 0)) &&
         (!needs_all_of_k || tiling.splits == 1) && a_copies * gemm.a.producer_loads <= kMostProducerLoads;
}

void add_fused_cost(const Gemm& gemm, const Tiling& tiling, std::int64_t a_copies, KernelCost& cost) {
  if (const std::int64_t loads = gemm.a.producer_loads; loads > 0) {
    // Each step waits for its own loads.
    const double elements = real(tiling.steps * tiling.m * tiling.k);
    cost.registers += std::min<std::int64_t>(4 * (a_copies + 1) * loads, 80) + a_copies * gemm.a.vector;
    cost.issue_cycles += elements * (8 + 3.5 * real(loads)) / 128;
    cost.shared_cycles += elements * real(loads * size_of(gemm.a.dtype)) / 64;
    cost.trips += real(tiling.steps - 1) + real(tiling.steps * a_copies * loads) / 20;
  }
  if (gemm.a.row_norm > 0) {
    cost.registers += 4 * ceil_div(4 * tiling.m, tiling.threads());
    cost.shared_bytes += 4 * tiling.m;
    cost.issue_cycles += real(tiling.steps * tiling.m * tiling.k) / 128;
    cost.trips += 0.5;
  }
  if (const std::int64_t columns = gemm.output.next_n; columns > 0) {
    const double outputs = real(tiling.m * columns);
    const double warps = real(tiling.threads()) / 32;
    cost.shared_bytes += size_of(gemm.output.dtype) * tiling.n * (tiling.m + columns) + 16 * tiling.m;
    cost.issue_cycles += outputs * (4 + real(tiling.n) / 32) / 128;
    cost.shared_cycles += outputs * real(tiling.n) / 1024;
    cost.l2_bytes += 2 * real(tiling.n * columns) + 3 * outputs;
    cost.trips += 0.4 + 0.4 * outputs / (1024 * warps);
  }
}

}  // namespace

Family with_split_k(Family family, SplitK split_k, std::string_view cluster_name) {
  if (split_k == SplitK::InGlobalMemory) return family;
  family.name = cluster_name;
  // st.async came with CUDA 12.1.
  family.suits = [suits = family.suits](const Target& target) {
    return suits(target) && target.cluster_blocks >= 8 && (target.cuda == 0 || target.cuda >= 12010);
  };
  std::ranges::find(family.knobs, "split_k", &Knob::name)->values = {2, 3, 4, 6, 8};
  return family;
}

Tiling Tiling::of(const Gemm& gemm, const TiledKnobs& knobs, std::int64_t k_unit) {
  const std::int64_t tile_k = knobs.part_depth * knobs.parts_k * k_unit;
  const std::int64_t all_steps = ceil_div(gemm.k, tile_k);
  const std::int64_t each = ceil_div(all_steps, knobs.split_k);
  return {knobs.part_m * knobs.parts_m,
          knobs.part_n * knobs.parts_n,
          tile_k,
          knobs.part_m,
          knobs.part_n,
          knobs.parts_k,
          ceil_div(all_steps, each),
          each,
          std::min(knobs.stages, each)};
}

std::int64_t Tiling::threads() const { return product({m / part_m, n / part_n, slices, lanes}); }

std::optional<KernelCost> tiled_cost(const TiledGemm& gemm, const Target& target, const TiledKnobs& knobs,
                                     const Tiling& tiling) {
  // An empty split, or stages that are never filled, would repeat a smaller choice.
  if (tiling.splits != knobs.split_k || knobs.stages > std::max<std::int64_t>(tiling.steps, 2))
    return std::nullopt;
  const std::int64_t threads = tiling.threads();
  const std::int64_t tiles = tiles_of(gemm, tiling);
  const std::int64_t vector = tiling.a_pitch > 0 ? 1 : gemm.a.vector;
  const std::int64_t a_copies = ceil_div(tiling.m * tiling.k / vector, threads);
  const std::int64_t b_copies = ceil_div(tiling.n * tiling.k / tiling.b_vector, threads);
  const bool async = tiling.async && target.arch >= 80;
  if (threads > 512 || threads % 32 != 0 || a_copies + b_copies > kMostCopiesPerThread) return std::nullopt;
  if (tiling.splits > 1 && tiles >= 8 * target.sm_count) return std::nullopt;
  // Without cp.async, only one tile is ever in flight.
  if (!async && tiling.stages > 2) return std::nullopt;

  if (!takes_fused(gemm, tiling, a_copies)) return std::nullopt;

  const SharedSizes shared(gemm, tiling);
  const double steps = real(tiling.steps);
  const double row_bytes = real(tiling.k) * size_of(gemm.a.dtype);
  const double live_rows = real(std::min(tiling.m, gemm.m));
  const double columns = real(tiling.n);
  const double outputs = live_rows * columns / real(tiling.splits);
  const bool residual = gemm.output.has_residual();
  const bool has_taps = gemm.taps() > 1;
  const std::int64_t copy_bytes = vector * size_of(gemm.a.dtype);
  const bool held = !async || copy_bytes < 4;

  KernelCost cost{.blocks = tiles * tiling.splits,
                  .threads = threads,
                  .registers = 24 + (has_taps ? 3 : 1) * std::min<std::int64_t>(a_copies, 16) +
                               (held ? ceil_div(copy_bytes, 4) * a_copies : 0) + (async ? 0 : 4 * b_copies) +
                               (gemm.b.packed() ? 0 : b_copies),
                  .shared_bytes = std::max(shared.pipeline, shared.sliced_k),
                  .occupancy = knobs.occupancy,
                  .footprint_bytes = gemm.footprint_bytes() + reread_bytes(gemm, target, tiling)};
  const double copy_instructions = real((has_taps ? 8 : 4) * a_copies + (gemm.b.packed() ? 2 : 6) * b_copies);
  const double setup_instructions = 60 + 15 * real(a_copies);
  cost.issue_cycles = real(threads) / 128 * (setup_instructions + steps * (copy_instructions + 20)) +
                      outputs * (gemm.output.scaled_channels > 0 ? 8 : 3) / 128;
  cost.shared_cycles = (steps * real(tiling.m + tiling.n) * row_bytes + 2 * real(shared.sliced_k)) / 128;
  // Rows shorter than a cache line waste a share of every request.
  cost.l2_bytes = steps * row_bytes * (live_rows * (1 + 16 / row_bytes) + columns) +
                  outputs * size_of(gemm.output.dtype) * (residual ? 2.5 : 1.5);
  const double refills = real(tiling.steps - tiling.stages);
  cost.trips = 1.5 + 0.06 * steps + 0.5 * refills / real(tiling.stages) + (residual ? 1 : 0) +
               (tiling.slices > 1 ? 0.3 : 0) + (held ? 0.3 * steps : 0);
  add_fused_cost(gemm, tiling, a_copies, cost);
  if (gemm.split_k == SplitK::InCluster) {
    cost.shared_bytes += shared.cluster;
    cost.blocks = blocks_in_clusters(cost.blocks, tiling.splits);
    cost.trips += 2.2 + real(shared.cluster) / 5850;
  } else if (tiling.splits > 1) {
    // Every block writes its accumulators, and the last one reads them all.
    const double partial_bytes = live_rows * columns * 4;
    cost.l2_bytes += 2 * partial_bytes;
    cost.trips += 3.5 + partial_bytes * real(tiling.splits) / 32768;
  }
  return cost;
}

Schedule tiled_schedule(const TiledGemm& gemm, const Tiling& tiling, std::int64_t occupancy) {
  const auto& [batch, m, n, k] = gemm.axes;
  Schedule schedule;
  for (const Axis* axis : {&m, &n, &k}) axis->fuse(schedule);
  schedule.add({m.split("", tiling.m, "block", "tile"), n.split("", tiling.n, "block", "tile"),
                k.split("", tiling.steps * tiling.k, "block", "share"),
                k.split("share", tiling.k, "step", "tile"),
                k.split("tile", tiling.k / tiling.slices, "slice", "part")});
  // One grid axis has no 65535 limit. Neighbouring blocks share their rows of A in L2.
  step::Fuse blocks{{batch.name, m["block"], n["block"]}, "block"};
  if (gemm.split_k == SplitK::InCluster) {
    schedule.add({step::Bind{k["block"], LaunchAxis::BlockY}, step::Cluster{k["block"]}});
  } else {
    blocks.loops.push_back(k["block"]);
  }
  schedule.add({blocks, step::Bind{"block", LaunchAxis::BlockX},
                step::Stage{"input", MemorySpace::Shared, tiling.stages},
                step::Stage{"weight", MemorySpace::Shared, tiling.stages}, step::Vectorize{k["part"]}});
  if (occupancy > 0) schedule.add({step::Occupancy{occupancy}});
  return schedule;
}

LoopForm tiled_form(const Gemm& gemm, const Stage& stage, Schedule schedule, std::string_view part_suffix) {
  const auto& [batch, m, n, k] = gemm.axes;
  return {stage,
          std::move(schedule),
          kAcrossBlocks,
          {batch.name, m["block"], n["block"], k["block"]},
          {m[part_suffix], n[part_suffix], k["slice"]}};
}

Tiling read_tiling(const Gemm& gemm, const Stage& stage, const LoopForm& form, std::string_view part_suffix) {
  const auto& [batch, m, n, k] = gemm.axes;
  require_no_idle_threads(stage);
  const std::int64_t steps = form[k["step"]].extent;
  const std::int64_t stages = pipeline_stages_of(stage, "input", MemorySpace::Shared);
  require(stages == pipeline_stages_of(stage, "weight", MemorySpace::Shared),
          "input and weight need the same number of pipeline stages");
  require(stages > 1 || steps == 1, "more than one step needs at least 2 pipeline stages");
  Tiling tiling{form[m["tile"]].extent, form[n["tile"]].extent, form[k["tile"]].extent};
  require(std::has_single_bit(static_cast<std::uint64_t>(tiling.k)) && tiling.k * size_of(gemm.a.dtype) >= 16,
          "a tile's K must be a power of two, and at least 16 bytes");
  tiling.part_m = tiling.m / form[m[part_suffix]].extent;
  tiling.part_n = tiling.n / form[n[part_suffix]].extent;
  tiling.slices = form[k["slice"]].extent;
  tiling.splits = form[k["block"]].extent;
  tiling.steps = steps;
  tiling.stages = std::min(stages, steps);
  return tiling;
}

Routine fit_tiled(const Gemm& gemm, const Stage& stage, const LoopForm& form, const Tiling& tiling,
                  bool vectorized_output) {
  const Axis& k = gemm.axes.k;
  Routine routine = gemm.routine(tiling.n, vectorized_output);
  const Loop& rows = form[gemm.axes.m.name];
  routine.sizes = {{"rows", rows.size()}};
  routine.add({{"kVectorA", form[k["part"]].vectorized && tiling.a_pitch == 0 ? gemm.a.vector : 1},
               {"kPitchA", tiling.a_pitch},
               {"kTilesFitM", flag(!stage.leaves_remainder(rows))},
               {"kThreads", tiling.threads()},
               {"kTileM", tiling.m},
               {"kTileN", tiling.n},
               {"kTileK", tiling.k},
               {"kPartM", tiling.part_m},
               {"kPartN", tiling.part_n},
               {"kSlices", tiling.slices},
               {"kSplits", tiling.splits},
               {"kSteps", tiling.steps},
               {"kStages", tiling.stages},
               {"kSpanSteps", tiling.span > 0 ? std::min(tiling.span, tiling.steps) : tiling.steps},
               {"kAsyncCopies", flag(tiling.async)},
               {"kStepUnroll", form[k["step"]].unrolled ? tiling.steps : 1}});
  routine.members += fmt::format("  template <class P>\n  using MatrixA = kf::{}Matrix<P>;\n",
                                 gemm.im2col() != nullptr   ? "Im2col"
                                 : gemm.concat() != nullptr ? "Concat"
                                                            : "Strided");
  routine.coordinates = form.coordinates();
  routine.calls_griddep_wait = true;
  const bool clustered = is_the_cluster(stage, form[k["block"]]);
  require(!clustered ||
              (tiling.threads() % 32 == 0 && std::ranges::count(stage.loops, kSerial, &Loop::placement) == 0),
          "the blocks of a cluster are whole warps, and take one tile each");
  require(gemm.a.row_norm == 0 || tiling.splits == 1, "a row's variance needs all of its K in one block");
  declare_memory(gemm, tiling, clustered, routine);
  if (gemm.concat() != nullptr) routine.buffers.insert(routine.buffers.end(), {"", "", "", "second"});
  return routine;
}

void add_b_loader(const Gemm& gemm, const Tiling& tiling, std::span<const Packing::Dim> tile_dims,
                  Routine& routine) {
  routine.members += fmt::format("  template <class P>\n  using LoaderB = kf::{}Loader<P>;\n",
                                 gemm.b.packed() ? "Packed" : "Gathering");
  if (!gemm.b.packed()) {
    routine.add({{"kVectorB", tiling.b_vector}});
    routine.members += place_member("n_of_b", kAxisN, tile_dims) + place_member("k_of_b", kAxisK, tile_dims);
    return;
  }
  // One contiguous image for each tile, in the order in which a block takes them.
  Packing packing{.source = "weight",
                  .view = {gemm.batch, gemm.n, gemm.k},
                  .dims = {{0, 1, gemm.batch},
                           {kAxisN, tiling.n, ceil_div(gemm.n, tiling.n)},
                           {kAxisK, tiling.k, tiling.splits * tiling.steps}}};
  packing.dims.insert(packing.dims.end(), tile_dims.begin(), tile_dims.end());
  if (gemm.b.n_major) {
    std::swap(packing.view[kAxisN], packing.view[kAxisK]);
    for (Packing::Dim& dim : std::span(packing.dims).subspan(1)) dim.axis = kAxisN + kAxisK - dim.axis;
  }
  routine.workspaces.push_back(packed_buffer("packed_weight", gemm.b.dtype, std::move(packing)));
}

}  // namespace kernfit::gemm
