#include "kernels/gemm/wgmma_sizes.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"

namespace kernfit::conv2d {

WgmmaSizes::WgmmaSizes(const Conv2d& conv, const WgmmaTiling& tiling)
    : slabs(saturating_multiply(tiling.warpgroups, tiling.own_slabs)),
      threads(saturating_add(product({tiling.teams, tiling.warpgroups, 128}), 128)),
      peers(product({tiling.row_peers, tiling.column_peers, tiling.tile.splits})),
      tiles_across(ceil_div(conv.k, product({slabs, kChunk, tiling.column_peers}))),
      tiles(tiles_across * ceil_div(tiling.tile.count, tiling.row_peers)),
      rounds(ceil_div(tiles, tiling.clusters)),
      steps(tiling.tile.loads * tiling.tile.taps),
      depth(ceil_div(std::min(conv.c, kChunk), 16)),
      resident(tiling.weight_slots == steps && (rounds == 1 || tiling.clusters % tiles_across == 0)),
      input_slot_bytes(
          128 *
          round_up(std::max(tiling.tile.read_rows, tiling.tile.loaded_rows + tiling.tile.trailing_rows), 8)),
      weight_slot_bytes(product({slabs, kChunk, 32, depth})),
      output_slot_bytes(
          128 * round_up(std::max(tiling.tile.stored_rows, tiling.tile.pixels / tiling.tile.splits), 16)),
      part_bytes(tiling.tile.splits > 1 ? product({slabs, kChunk, tiling.tile.pixels, 4}) : 0),
      output_pairs(std::lcm(tiling.teams * slabs, tiling.output_slots)),
      barrier_bytes(16 * (tiling.input_slots + tiling.weight_slots + output_pairs + 2)),
      shared_bytes(tiling.input_slots * input_slot_bytes + tiling.weight_slots * weight_slot_bytes +
                   tiling.output_slots * output_slot_bytes + part_bytes + barrier_bytes),
      launch_registers(
          std::min<std::int64_t>(65536 / saturating_multiply(threads, tiling.occupancy) / 8 * 8, 248)),
      needed_registers(tiling.own_slabs * tiling.tile.pixels / 2 + 30),
      mover_registers(launch_registers == 168 ? 24 : 32),
      most_registers(std::clamp<std::int64_t>(
          (launch_registers * threads - mover_registers * 128) / (threads - 128) / 8 * 8, 0, 248)),
      sums_fit(needed_registers <= most_registers && tiling.tile.pixels / 2 + 26 <= launch_registers) {}

}  // namespace kernfit::conv2d
