#include "kernels/ir/cost_model.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/occupancy.h"

namespace kernfit {
namespace {

constexpr double kSchedulers = 4;

// These five are fitted to trials on an H200; bench/prediction_error.cpp scores them.
constexpr double kLaunchUs = 1.0;
constexpr double kTripCycles = 620;
/// The cycles that a scheduler's only warp waits for each one in which it issues.
constexpr double kLoneWarpStall = 1.1;
// What one SM can draw from L2, and what all can together, in bytes a cycle for each.
constexpr double kL2BytesAlone = 58;
constexpr double kL2BytesTogether = 36;
constexpr double kReachableBandwidth = 0.8;

/// The p-norm of two times: their sum for an `overlap` of 1, and nearer to the larger one as it grows.
double overlapped(double left, double right, double overlap) {
  // Ranking a space spends much of its time here.
  if (left == 0 || right == 0) return left + right;
  if (overlap == 3) return std::cbrt(left * left * left + right * right * right);
  if (overlap == 4) return std::sqrt(std::sqrt(left * left * left * left + right * right * right * right));
  return std::pow(std::pow(left, overlap) + std::pow(right, overlap), 1 / overlap);
}

std::int64_t register_cap(const KernelCost& cost, const Target& target) {
  return register_budget(target, cost.threads, std::max<std::int64_t>(cost.occupancy, 1));
}

std::vector<float> features_of(const KernelCost& cost, const Target& target) {
  const std::int64_t registers = std::min(cost.registers, register_cap(cost, target));
  const double resident = real(resident_blocks(target, cost.threads, registers, cost.shared_bytes));
  const double per_sm = real(cost.blocks) / real(target.sm_count);
  const double most_per_sm = std::ceil(per_sm);
  const std::array features = {per_sm,
                               per_sm / most_per_sm,
                               per_sm / std::max(resident, 1.0),
                               std::min(resident, most_per_sm) * real(cost.threads),
                               real(cost.threads),
                               real(cost.registers),
                               real(cost.registers) / real(registers),
                               real(cost.shared_bytes),
                               most_per_sm * cost.math_cycles,
                               most_per_sm * cost.issue_cycles,
                               most_per_sm * cost.shared_cycles,
                               most_per_sm * cost.l2_bytes,
                               cost.trips,
                               cost.footprint_bytes / 1024 / real(target.l2_kib)};
  return {features.begin(), features.end()};
}

}  // namespace

Space costed_space(std::string family, std::vector<Knob> knobs,
                   const std::function<std::optional<KernelCost>(KnobValues)>& cost, const Target& target) {
  const auto estimate = [cost, target](KnobValues values) -> std::optional<double> {
    const std::optional<KernelCost> counted = cost(values);
    return counted ? std::optional(estimate_us(*counted, target)) : std::nullopt;
  };
  const auto features = [cost, target](KnobValues values) {
    return features_of(cost(values).value_or(KernelCost()), target);
  };
  return {std::move(family), std::move(knobs), estimate, features};
}

double estimate_us(const KernelCost& cost, const Target& target) {
  const std::int64_t registers = std::min(cost.registers, register_cap(cost, target));
  const std::int64_t per_sm = ceil_div(cost.blocks, target.sm_count);
  const std::int64_t resident = std::clamp<std::int64_t>(
      resident_blocks(target, cost.threads, registers, cost.shared_bytes), 1, per_sm);
  const double warps = real(resident * ceil_div(cost.threads, 32));

  const double active = std::min(1.0, real(cost.blocks) / real(target.sm_count));
  const double l2_cycles = cost.l2_bytes / std::min(kL2BytesAlone, kL2BytesTogether / active);
  // Fewer warps than schedulers leave units idle, and a lone warp cannot issue in every cycle.
  const double starvation = cost.asynchronous ? 1
                                              : std::max(1.0, kSchedulers / warps) *
                                                    (1 + kLoneWarpStall * std::min(1.0, kSchedulers / warps));
  // Even one spilled word is a round trip to local memory, so a kernel without wins a near tie.
  const double spill =
      (cost.spilled > 0 ? 1.03 : 1) + real(cost.spilled + 4 * (cost.registers - registers)) / 400;
  const double arithmetic = overlapped(cost.math_cycles, cost.issue_cycles, 4) * starvation * spill;
  const double block_cycles = overlapped(overlapped(arithmetic, cost.shared_cycles, 3), l2_cycles, 3);

  const double waves = real(ceil_div(per_sm, resident));
  // The first wave's blocks start together, so they also wait together, and none hides another's waits.
  const double waits = cost.trips * kTripCycles;
  const double cycles = waits + overlapped(real(per_sm) * block_cycles, (waves - 1) * waits,
                                           std::min(3.0, 1 + 0.6 * std::log2(real(resident))));

  const bool fits_l2 = cost.footprint_bytes < 512.0 * real(target.l2_kib);
  const double dram_us =
      fits_l2 ? 0 : cost.footprint_bytes / (kReachableBandwidth * real(target.bandwidth_mb_s));
  return kLaunchUs + overlapped(cycles / real(target.clock_mhz), dram_us, 4);
}

bool register_cap_is_sensible(const KernelCost& cost, const Target& target) {
  const std::int64_t cap = register_cap(cost, target);
  if (4 * cap < 3 * cost.registers) return false;
  return cost.occupancy == 0 ||
         (cost.blocks > (cost.occupancy - 1) * target.sm_count && 4 * cap <= 5 * cost.registers &&
          resident_blocks(target, cost.threads, cap, cost.shared_bytes) >= cost.occupancy);
}

}  // namespace kernfit
