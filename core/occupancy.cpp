#include "core/occupancy.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kRegisterGranule = 8;
constexpr std::int64_t kWarpGroup = 4 * kWarp;

/// Each scheduler of an SM has a register file of its own. GP100 alone has two instead of four.
std::int64_t schedulers(const Target& target) { return target.arch == 60 ? 2 : 4; }

}  // namespace

std::int64_t block_registers(std::int64_t registers, std::int64_t threads) {
  return saturating_multiply(round_up(registers, kRegisterGranule), round_up(threads, kWarpGroup));
}

std::int64_t largest_block(const Target& target, std::int64_t registers) {
  const std::int64_t groups =
      target.registers_per_block / block_registers(std::max<std::int64_t>(registers, 1), 1);
  return std::min(target.threads_per_block, groups * kWarpGroup);
}

std::int64_t register_budget(const Target& target, std::int64_t threads, std::int64_t blocks) {
  const std::int64_t budget =
      std::min(target.registers_per_block / round_up(threads, kWarpGroup),
               target.registers_per_sm / round_up(product({round_up(threads, kWarp), blocks}), kWarpGroup));
  return std::min(target.registers_per_thread, budget / kRegisterGranule * kRegisterGranule);
}

std::int64_t resident_blocks(const Target& target, std::int64_t threads, std::int64_t registers,
                             std::int64_t shared_bytes) {
  if (threads > largest_block(target, registers) || shared_bytes > target.shared_per_block) return 0;
  const std::int64_t warps = ceil_div(threads, kWarp);
  std::int64_t blocks = std::min(target.blocks_per_sm, target.threads_per_sm / kWarp / warps);
  if (registers > 0) {
    const std::int64_t warps_per_scheduler =
        target.registers_per_sm / schedulers(target) / (round_up(registers, kRegisterGranule) * kWarp);
    blocks = std::min(blocks, warps_per_scheduler * schedulers(target) / warps);
  }
  const std::int64_t shared = round_up(shared_bytes + target.reserved_shared, target.arch >= 80 ? 128 : 256);
  return shared > 0 ? std::min(blocks, target.shared_per_sm / shared) : blocks;
}

}  // namespace kernfit
