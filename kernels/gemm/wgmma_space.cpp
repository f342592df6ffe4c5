// The knobs, sizes, rules, costs and steps that the wgmma families share.

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/wgmma.h"
#include "kernfit/errors.h"

namespace kernfit::gemm {
namespace {

constexpr std::int64_t kMostStages = 16;

/// Grows whichever pipeline holds fewer steps, until one has no room.
bool fill_shared_memory(const Gemm& gemm, bool resident, WgmmaTiling& tiling) {
  const WgmmaSizes least(gemm, tiling);
  const std::int64_t loads = least.rounds * tiling.tile.loads;
  const std::int64_t steps = resident ? least.steps : least.rounds * least.steps;
  tiling.a_stages = std::min<std::int64_t>(loads, 2);
  tiling.b_stages = resident ? steps : std::min<std::int64_t>(steps, 2);
  std::int64_t free = hopper_shared_bytes(tiling.occupancy) - WgmmaSizes(gemm, tiling).shared_bytes;
  const auto grow = [&](std::int64_t& stages, std::int64_t wanted, std::int64_t bytes) {
    if (stages >= std::min(wanted, kMostStages) || free < bytes + 16) return false;
    free -= bytes + 16;
    ++stages;
    return true;
  };
  const auto grow_a = [&] { return grow(tiling.a_stages, loads, least.a_stage_bytes); };
  const auto grow_b = [&] { return grow(tiling.b_stages, steps, least.b_stage_bytes); };
  while (tiling.b_stages < tiling.a_stages * tiling.tile.taps ? grow_b() || grow_a() : grow_a() || grow_b()) {
  }
  return free >= 0;
}

double epilogue_instructions(const Output& output) {
  double count = output.scaled_channels > 0 ? (output.has_residual() ? 6 : 3) : 1;
  for (const Epilogue::Step& step : output.epilogue.steps)
    count += step.kind <= Epilogue::Kind::LeakyRelu || step.kind >= Epilogue::Kind::Scale ? 1.5 : 10;
  return count;
}

}  // namespace

WgmmaSizes::WgmmaSizes(const Gemm& gemm, const WgmmaTiling& tiling)
    : slabs(saturating_multiply(tiling.warpgroups, tiling.own_slabs)),
      threads(saturating_add(product({tiling.consumers, tiling.warpgroups, 128}), 128)),
      cluster_ctas(product({tiling.cluster_m, tiling.cluster_n, tiling.tile.splits})),
      tiles_n(ceil_div(gemm.n, product({slabs, kSlab, tiling.cluster_n}))),
      tiles(tiles_n * ceil_div(tiling.tile.count, tiling.cluster_m)),
      rounds(ceil_div(tiles, tiling.clusters)),
      steps(tiling.tile.loads * tiling.tile.taps),
      depth(ceil_div(std::min(gemm.channels(), chunk_of(gemm)) * size_of(gemm.a.dtype), 32)),
      resident(tiling.b_stages == steps && (rounds == 1 || tiling.clusters % tiles_n == 0)),
      a_stage_bytes(
          128 *
          round_up(std::max(tiling.tile.read_rows, tiling.tile.loaded_rows + tiling.tile.trailing_rows), 8)),
      b_stage_bytes(product({slabs, kSlab, 32, depth})),
      output_stage_bytes(round_up(kSlab * size_of(gemm.output.dtype) *
                                      std::max(tiling.tile.stored_rows, tiling.tile.m / tiling.tile.splits),
                                  2048)),
      partial_bytes(tiling.tile.splits > 1 ? product({slabs, kSlab, tiling.tile.m, 4}) : 0),
      row_factor_bytes(gemm.a.row_norm > 0 ? 16 + 8 * tiling.consumers * tiling.tile.m : 0),
      output_pairs(std::lcm(tiling.consumers * slabs, tiling.output_stages)),
      barrier_bytes(16 * (tiling.a_stages + tiling.b_stages + output_pairs + 2)),
      shared_bytes(tiling.a_stages * a_stage_bytes + tiling.b_stages * b_stage_bytes +
                   tiling.output_stages * output_stage_bytes + partial_bytes + row_factor_bytes +
                   barrier_bytes),
      launch_registers(
          std::min<std::int64_t>(65536 / saturating_multiply(threads, tiling.occupancy) / 8 * 8, 248)),
      needed_registers(tiling.own_slabs * tiling.tile.m / 2 + 30 +
                       (gemm.output.scaled_channels > 0 ? 8 + 2 * tiling.own_slabs : 0) +
                       (gemm.a.row_norm > 0 ? 12 + 4 * ceil_div(tiling.tile.m, 32 * tiling.warpgroups) : 0)),
      producer_registers(launch_registers == 168 ? 24 : 32),
      most_registers(std::clamp<std::int64_t>(
          (launch_registers * threads - producer_registers * 128) / (threads - 128) / 8 * 8, 0, 248)),
      accumulators_fit(needed_registers <= most_registers && tiling.tile.m / 2 + 26 <= launch_registers) {}

Family with_wgmma_knobs(Family family) {
  family.knobs.insert(family.knobs.end(), {{"warpgroups", {1, 2, 3, 4}},
                                           {"slabs", {1, 2}},
                                           {"teams", {1, 2}},
                                           {"cluster_m", {1, 2}},
                                           {"cluster_n", {1, 2}},
                                           {"output_slots", {1, 2, 3, 4, 6, 8}},
                                           {"resident", {0, 1}},
                                           {"occupancy", {1, 2}}});
  family.persistent = true;
  return family;
}

bool has_tma_rows(const Gemm& gemm) {
  const int input = size_of(gemm.a.dtype);
  const int output = size_of(gemm.output.dtype);
  return input <= 2 && output <= 2 && size_of(gemm.output.residual_type()) == output && gemm.batch == 1 &&
         gemm.channels() * input % 16 == 0 && gemm.n * output % 16 == 0;
}

bool wgmma_suits(const Gemm& gemm, const Target& target) {
  return has_mma(MmaKind::Wgmma, gemm.a.dtype, target) && has_tma_rows(gemm);
}

std::optional<WgmmaTiling> wgmma_tiling(const Gemm& gemm, const TileA& tile, const WgmmaKnobs& knobs) {
  WgmmaTiling tiling{tile, knobs.warpgroups, knobs.slabs, knobs.consumers, knobs.cluster_m, knobs.cluster_n};
  tiling.output_stages = knobs.output_stages;
  tiling.occupancy = knobs.occupancy;
  const WgmmaSizes sizes(gemm, tiling);
  if (sizes.threads > 640 || !sizes.accumulators_fit || sizes.launch_registers < 80 ||
      is_oversized(sizes.slabs * kSlab, kSlab, gemm.n) ||
      is_oversized(sizes.slabs * kSlab * knobs.cluster_n, sizes.slabs * kSlab, gemm.n) ||
      tile.count < knobs.cluster_m ||
      (tile.splits > 1 && (sizes.cluster_ctas > tile.splits || gemm.a.row_norm > 0))) {
    return std::nullopt;
  }
  const std::int64_t room =
      knobs.sms * knobs.occupancy * 10 / blocks_in_clusters(10 * sizes.cluster_ctas, sizes.cluster_ctas);
  if (tile.splits > 1 && sizes.tiles > 2 * room) return std::nullopt;
  tiling.clusters = tile.splits > 1 ? sizes.tiles : std::min(sizes.tiles, room);
  if (knobs.resident == 1) tiling.clusters -= tiling.clusters % sizes.tiles_n;
  if (tiling.clusters == 0) return std::nullopt;

  const std::int64_t rounds = ceil_div(sizes.tiles, tiling.clusters);
  const bool overlaps = knobs.consumers > 1 || knobs.resident == 1;
  if ((rounds == 1 && overlaps) || knobs.output_stages < knobs.warpgroups ||
      knobs.output_stages % knobs.warpgroups != 0 || knobs.output_stages > rounds * sizes.slabs ||
      !fill_shared_memory(gemm, knobs.resident == 1, tiling)) {
    return std::nullopt;
  }
  return tiling;
}

WgmmaTiling required_tiling(const std::optional<WgmmaTiling>& tiling) {
  if (!tiling) throw InputError("the config breaks a rule of its space");
  return *tiling;
}

std::optional<KernelCost> wgmma_cost(const Gemm& gemm, const Target& target,
                                     const std::optional<WgmmaTiling>& chosen) {
  if (!chosen) return std::nullopt;
  const WgmmaTiling& tiling = *chosen;
  const WgmmaSizes sizes(gemm, tiling);
  const TileA& tile = tiling.tile;
  const double rounds = real(sizes.rounds);
  const double steps = rounds * real(sizes.steps);
  const double mmas = steps * real(sizes.depth * sizes.slabs);
  const double a_bytes = rounds * real(tile.loads * tile.loaded_rows * size_of(gemm.a.dtype) *
                                       std::min(gemm.channels(), chunk_of(gemm)));
  const double b_bytes = (sizes.resident ? real(sizes.steps) : steps) * real(sizes.b_stage_bytes);
  const double outputs = rounds * real(sizes.slabs * kSlab * tile.m) / real(tile.splits);
  const bool residual = gemm.output.has_residual();
  const double output_bytes = outputs * size_of(gemm.output.dtype) * (residual ? 2 : 1);

  // The constants are fitted to trials on an H200. A step takes a while, however small its MMAs, and an
  // SM receives bytes only so fast.
  const double math = std::max({mmas * real(tile.m) * 1170 / real(target.tensor_lanes), steps * 245,
                                (a_bytes + b_bytes) / 75}) +
                      (gemm.a.row_norm > 0 ? a_bytes / 150 : 0);
  const double epilogue = outputs * epilogue_instructions(gemm.output) / 100 + rounds * 200;
  const std::int64_t blocks = tiling.clusters * sizes.cluster_ctas;
  const bool hidden = tiling.consumers > 1 || (tiling.occupancy > 1 && blocks > target.sm_count);
  const double stages_ahead =
      real(std::min(tiling.a_stages * tile.taps, sizes.resident ? 99 : tiling.b_stages));
  const double starved = steps > stages_ahead ? steps * 1400 / (stages_ahead - 0.9) : 0;
  const double stores = output_bytes / (tiling.output_stages < 2 * tiling.warpgroups ? 50 : 60);
  // L2 merges neighbours' requests for the same lines, so multicast saves little more.
  const double loaded =
      a_bytes * (tiling.cluster_n > 1 ? 0.33 : 0.38) + b_bytes * (tiling.cluster_m > 1 ? 0.33 : 0.38);
  return KernelCost{.blocks = blocks_in_clusters(blocks, sizes.cluster_ctas),
                    .threads = sizes.threads,
                    .registers = sizes.launch_registers,
                    .shared_bytes = sizes.shared_bytes,
                    .asynchronous = true,
                    .math_cycles = std::max(math, starved) + (hidden ? epilogue / rounds : epilogue) +
                                   0.6 * stores / rounds,
                    .issue_cycles = hidden ? std::max(epilogue, stores) : stores,
                    .shared_cycles = (mmas * real(2048 + 32 * tile.m) + a_bytes + b_bytes) / 285,
                    .l2_bytes = loaded + 1.15 * output_bytes,
                    .trips = 4.1 + (sizes.cluster_ctas > 1 ? 1.7 : 0) + real(sizes.partial_bytes) / 4200,
                    .footprint_bytes = gemm.footprint_bytes()};
}

Schedule finish_wgmma_schedule(const Gemm& gemm, const WgmmaTiling& tiling, Schedule schedule,
                               step::Call call, bool has_split_k) {
  const Axis& n = gemm.axes.n;
  // In schedule text, a "peer" is a CTA of the cluster, and a "team" a ping-pong consumer.
  step::Fuse cluster{{"m_peer", n["peer"]}, "peer"};
  if (has_split_k) cluster.loops.emplace_back("t_block");
  call.loops.insert(call.loops.end(), {"turn", n["own"], n["part"]});
  schedule.add({step::Split{"m_block", tiling.cluster_m, "m_cluster", "m_peer"},
                n.split("", kSlab * tiling.warpgroups * tiling.own_slabs, "block", "tile"),
                n.split("block", tiling.cluster_n, "cluster", "peer"), n.split("tile", kSlab, "slab", "part"),
                n.split("slab", tiling.warpgroups, "own", "warpgroup"),
                step::Fuse{{gemm.axes.batch.name, "m_cluster", n["cluster"]}, "tile"},
                step::Split{"tile", tiling.clusters, "round", "block"},
                step::Split{"round", tiling.consumers, "turn", "team"},
                step::Bind{"block", LaunchAxis::BlockX}, cluster, step::Bind{"peer", LaunchAxis::BlockY},
                step::Cluster{"peer"}, step::Fuse{{"team", n["warpgroup"]}, "warpgroup"},
                step::Bind{"warpgroup", LaunchAxis::ThreadX},
                step::Stage{"input", MemorySpace::Shared, tiling.a_stages},
                step::Stage{"weight", MemorySpace::Shared, tiling.b_stages},
                step::Stage{"output", MemorySpace::Shared, tiling.output_stages},
                step::Occupancy{tiling.occupancy}, std::move(call)});
  return schedule;
}

}  // namespace kernfit::gemm
