#pragma once

#include <cstdint>

#include "core/space.h"
#include "kernfit/target.h"

namespace kernfit {

/// Cost models count in whole numbers, and estimate in reals.
constexpr double real(std::int64_t count) { return static_cast<double>(count); }

/// What one launch asks of a GPU, as a schedule family counts it from a config.
struct KernelCost {
  std::int64_t blocks = 1;
  std::int64_t threads = 32;
  /// A thread's, as the family expects the compiler to allot them.
  std::int64_t registers = 32;
  std::int64_t shared_bytes = 0;
  /// The `occupancy` step's blocks, or 0.
  std::int64_t occupancy = 0;
  /// Bytes of a thread's registers that went to memory.
  std::int64_t spilled = 0;
  /// Whether its units work on while its warps wait, so that few warps keep them busy.
  bool asynchronous = false;

  // For one block: the cycles that it would take of each of its SM's units if that unit were all it used.
  double math_cycles = 0;
  double issue_cycles = 0;
  double shared_cycles = 0;
  double l2_bytes = 0;
  /// The waits of one block that only other blocks can hide, in trips to L2 and back.
  double trips = 0;

  /// All tensors, each once.
  double footprint_bytes = 0;
};

/// The analytic time of a launch with a warm L2, in microseconds: waves of blocks, each bound by its busiest
/// unit and by the waits that occupancy leaves uncovered. It serves to rank. A block that does not fit is
/// timed as if it did, since rejecting is the verifier's job.
double estimate_us(const KernelCost& cost, const Target& target);

/// A space whose estimate, and whose features for learning across tasks, come from `cost`. That gives
/// std::nullopt for values that break a rule.
Space costed_space(std::string family, std::vector<Knob> knobs,
                   const std::function<std::optional<KernelCost>(KnobValues)>& cost, const Target& target);

/// The launch bounds cap a thread's registers. They may squeeze them, but not far, and an `occupancy` step
/// that squeezes nothing would only repeat the config without it.
bool register_cap_is_sensible(const KernelCost& cost, const Target& target);

}  // namespace kernfit
