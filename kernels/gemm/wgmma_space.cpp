// The knobs, rules, costs and steps that the wgmma families share.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/wgmma_sizes.h"
#include "kernfit/errors.h"

namespace kernfit::conv2d {
namespace {

constexpr std::int64_t kMostSlots = 16;

/// Grows whichever ring holds fewer steps, until one has no room.
bool fill_shared_memory(const Conv2d& conv, bool resident, WgmmaTiling& tiling) {
  const WgmmaSizes least(conv, tiling);
  const std::int64_t loads = least.rounds * tiling.tile.loads;
  const std::int64_t steps = resident ? least.steps : least.rounds * least.steps;
  tiling.input_slots = std::min<std::int64_t>(loads, 2);
  tiling.weight_slots = resident ? steps : std::min<std::int64_t>(steps, 2);
  std::int64_t free = hopper_shared_bytes(tiling.occupancy) - WgmmaSizes(conv, tiling).shared_bytes;
  const auto grow = [&](std::int64_t& slots, std::int64_t wanted, std::int64_t bytes) {
    if (slots >= std::min(wanted, kMostSlots) || free < bytes + 16) return false;
    free -= bytes + 16;
    ++slots;
    return true;
  };
  const auto grow_inputs = [&] { return grow(tiling.input_slots, loads, least.input_slot_bytes); };
  const auto grow_weights = [&] { return grow(tiling.weight_slots, steps, least.weight_slot_bytes); };
  while (tiling.weight_slots < tiling.input_slots * tiling.tile.taps ? grow_weights() || grow_inputs()
                                                                     : grow_inputs() || grow_weights()) {
  }
  return free >= 0;
}

double epilogue_instructions(const Epilogue& epilogue) {
  double count = 1;
  for (const Epilogue::Step& step : epilogue.steps)
    count += step.kind <= Epilogue::Kind::LeakyRelu || step.kind == Epilogue::Kind::Scale ? 1.5 : 10;
  return count;
}

}  // namespace

void add_wgmma_knobs(Family& family) {
  family.knobs.insert(family.knobs.end(), {{"warpgroups", {1, 2, 3, 4}},
                                           {"slabs", {1, 2}},
                                           {"teams", {1, 2}},
                                           {"cluster_m", {1, 2}},
                                           {"cluster_n", {1, 2}},
                                           {"output_slots", {1, 2, 3, 4, 6, 8}},
                                           {"resident", {0, 1}},
                                           {"occupancy", {1, 2}}});
  add_sms_knob(family);
}

bool wgmma_suits(const Conv2d& conv, const Target& target) {
  return has_wgmma(target) && conv.element_bytes() == 2 && conv.groups == 1 && conv.c % 8 == 0 &&
         conv.k % 8 == 0;
}

std::optional<WgmmaTiling> wgmma_tiling(const Conv2d& conv, const PixelTile& tile, const WgmmaKnobs& knobs) {
  WgmmaTiling tiling{tile, knobs.warpgroups, knobs.slabs, knobs.teams, knobs.cluster_m, knobs.cluster_n};
  tiling.output_slots = knobs.output_slots;
  tiling.occupancy = knobs.occupancy;
  const WgmmaSizes sizes(conv, tiling);
  if (sizes.threads > 640 || !sizes.sums_fit || sizes.launch_registers < 80 ||
      is_oversized(sizes.slabs * kChunk, kChunk, conv.k) ||
      is_oversized(sizes.slabs * kChunk * knobs.cluster_n, sizes.slabs * kChunk, conv.k) ||
      tile.count < knobs.cluster_m || (tile.splits > 1 && sizes.peers > tile.splits)) {
    return std::nullopt;
  }
  const std::int64_t room =
      knobs.sms * knobs.occupancy * 10 / blocks_in_clusters(10 * sizes.peers, sizes.peers);
  if (tile.splits > 1 && sizes.tiles > 2 * room) return std::nullopt;
  tiling.clusters = tile.splits > 1 ? sizes.tiles : std::min(sizes.tiles, room);
  if (knobs.resident == 1) tiling.clusters -= tiling.clusters % sizes.tiles_across;
  if (tiling.clusters == 0) return std::nullopt;

  const std::int64_t rounds = ceil_div(sizes.tiles, tiling.clusters);
  const bool overlaps = knobs.teams > 1 || knobs.resident == 1;
  if ((rounds == 1 && overlaps) || knobs.output_slots < knobs.warpgroups ||
      knobs.output_slots % knobs.warpgroups != 0 || knobs.output_slots > rounds * sizes.slabs ||
      !fill_shared_memory(conv, knobs.resident == 1, tiling)) {
    return std::nullopt;
  }
  return tiling;
}

WgmmaTiling required_tiling(const std::optional<WgmmaTiling>& tiling) {
  if (!tiling) throw InputError("the config breaks a rule of its space");
  return *tiling;
}

KernelCost wgmma_cost(const Conv2d& conv, const Target& target, const WgmmaTiling& tiling) {
  const WgmmaSizes sizes(conv, tiling);
  const PixelTile& tile = tiling.tile;
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const double rounds = real(sizes.rounds);
  const double steps = rounds * real(sizes.steps);
  const double products = steps * real(sizes.depth * sizes.slabs);
  const double input_bytes = rounds * real(tile.loads * tile.loaded_rows * 2 * std::min(conv.c, kChunk));
  const double weight_bytes = (sizes.resident ? real(sizes.steps) : steps) * real(sizes.weight_slot_bytes);
  const double outputs = rounds * real(sizes.slabs * kChunk * tile.pixels) / real(tile.splits);
  const bool residual = conv.math.epilogue.has(Epilogue::Kind::Add);
  const double output_bytes = outputs * (residual ? 4 : 2);

  // The constants are fitted to trials on an H200. A step takes a while, however small its products, and an
  // SM receives bytes only so fast.
  const double math = std::max({products * real(tile.pixels) * 1170 / real(target.tensor_lanes), steps * 245,
                                (input_bytes + weight_bytes) / 75});
  const double epilogue = outputs * epilogue_instructions(conv.math.epilogue) / 100 + rounds * 200;
  const std::int64_t blocks = tiling.clusters * sizes.peers;
  const bool hidden = tiling.teams > 1 || (tiling.occupancy > 1 && blocks > target.sm_count);
  const double slots_ahead =
      real(std::min(tiling.input_slots * tile.taps, sizes.resident ? 99 : tiling.weight_slots));
  const double starved = steps > slots_ahead ? steps * 1400 / (slots_ahead - 0.9) : 0;
  const double stores = output_bytes / (tiling.output_slots < 2 * tiling.warpgroups ? 50 : 60);
  // L2 merges neighbours' requests for the same lines, so sharing them outright saves little more.
  const double loaded = input_bytes * (tiling.column_peers > 1 ? 0.33 : 0.38) +
                        weight_bytes * (tiling.row_peers > 1 ? 0.33 : 0.38);
  return {.blocks = blocks_in_clusters(blocks, sizes.peers),
          .threads = sizes.threads,
          .registers = sizes.launch_registers,
          .shared_bytes = sizes.shared_bytes,
          .asynchronous = true,
          .math_cycles =
              std::max(math, starved) + (hidden ? epilogue / rounds : epilogue) + 0.6 * stores / rounds,
          .issue_cycles = hidden ? std::max(epilogue, stores) : stores,
          .shared_cycles = (products * real(2048 + 32 * tile.pixels) + input_bytes + weight_bytes) / 285,
          .l2_bytes = loaded + 1.15 * output_bytes,
          .trips = 4.1 + (sizes.peers > 1 ? 1.7 : 0) + real(sizes.part_bytes) / 4200,
          .footprint_bytes = conv.footprint_bytes()};
}

void finish_wgmma_schedule(const Gemm& gemm, const WgmmaTiling& tiling, std::string routine, WgmmaLoops loops,
                           Schedule& schedule) {
  const std::string& k = gemm.column_axis.name;
  std::vector<std::string> peers = {"m_peer", k + "_peer"};
  if (!loops.splits.empty()) peers.push_back(loops.splits);
  loops.inner.insert(loops.inner.end(), {"turn", k + "_own", k + "_part"});
  schedule.steps.insert(
      schedule.steps.end(),
      {step::Split{loops.row_tiles, tiling.row_peers, "m_cluster", "m_peer"},
       step::Split{k, kChunk * tiling.warpgroups * tiling.own_slabs, k + "_block", k + "_tile"},
       step::Split{k + "_block", tiling.column_peers, k + "_cluster", k + "_peer"},
       step::Split{k + "_tile", kChunk, k + "_slab", k + "_part"},
       step::Split{k + "_slab", tiling.warpgroups, k + "_own", k + "_warpgroup"},
       step::Fuse{{gemm.group_axis.name, "m_cluster", k + "_cluster"}, "tile"},
       step::Split{"tile", tiling.clusters, "round", "block"},
       step::Split{"round", tiling.teams, "turn", "team"}, step::Bind{"block", LaunchAxis::BlockX},
       step::Fuse{peers, "peer"}, step::Bind{"peer", LaunchAxis::BlockY}, step::Cluster{"peer"},
       step::Fuse{{"team", k + "_warpgroup"}, "warpgroup"}, step::Bind{"warpgroup", LaunchAxis::ThreadX},
       step::Stage{"input", MemorySpace::Shared, tiling.input_slots},
       step::Stage{"weight", MemorySpace::Shared, tiling.weight_slots},
       step::Stage{"output", MemorySpace::Shared, tiling.output_slots}, step::Occupancy{tiling.occupancy},
       step::Call{std::move(routine), std::move(loops.inner)}});
}

}  // namespace kernfit::conv2d
