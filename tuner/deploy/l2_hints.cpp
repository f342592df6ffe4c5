#include "tuner/deploy/l2_hints.h"

#include <algorithm>

#include "kernels/ir/l2_hints.h"

namespace kernfit {
namespace {

void add_prefetches(std::span<const HintedStep> steps, std::int64_t l2_bytes, std::size_t distance,
                    std::vector<Hint>& hints) {
  std::vector<std::size_t> weighted;
  std::int64_t all_bytes = 0;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    if (steps[step].weights.size > 0) weighted.push_back(step);
    all_bytes += steps[step].weights.size;
  }
  // Weights that are this small stay in L2 from run to run.
  const bool is_wanted = distance > 0 && l2_bytes > 0 && all_bytes > l2_bytes / 4;
  for (std::size_t i = 0; i < weighted.size(); ++i) {
    const auto& [own, argument, backwards] = steps[weighted[i]];
    if (!argument) continue;
    const Bundle::Span later = is_wanted && i + distance < weighted.size()
                                   ? steps[weighted[i + distance]].weights
                                   : Bundle::Span{own.offset, 0};
    const auto in_units = [](std::int64_t bytes) {
      return static_cast<std::uint32_t>(bytes / l2_hints::kUnitBytes);
    };
    hints.push_back({weighted[i], *argument, in_units(later.offset - own.offset)});
    hints.push_back({weighted[i], *argument + 1, in_units(std::min(later.size, l2_bytes / 8))});
  }
}

}  // namespace

std::vector<Hint> hints_of(std::span<const HintedStep> steps, std::int64_t l2_bytes,
                           const HintPolicy& policy) {
  std::vector<Hint> hints;
  add_prefetches(steps, l2_bytes, policy.prefetch_distance, hints);
  // The first step goes forwards, as one must that has no choice.
  bool went_backwards = true;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const std::optional<std::size_t> argument = steps[step].backwards;
    went_backwards = policy.alternates && argument && !went_backwards;
    if (argument) hints.push_back({step, *argument, went_backwards ? 1U : 0U});
  }
  return hints;
}

}  // namespace kernfit
