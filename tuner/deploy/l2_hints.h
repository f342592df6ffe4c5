#pragma once

// Chooses the values of the scalars in kernels/ir/l2_hints.h.

#include "runtime/bundle.h"

namespace kernfit {

/// What a step has that concerns them.
struct HintedStep {
  /// Its packed weights, in the bundle's. Empty if it has none there.
  Bundle::Span weights;
  /// The positions among its arguments: of the first of a prefetch's two scalars, and of the direction.
  std::optional<std::size_t> prefetch;
  std::optional<std::size_t> backwards;
};

struct HintPolicy {
  /// In layers, or 0 for no prefetches. The very next one has often started by then, and is fetching its
  /// weights itself.
  std::size_t prefetch_distance = 2;
  /// Whether a step starts where the one before it ended.
  bool alternates = true;
};

struct Hint {
  std::size_t step = 0;
  std::size_t argument = 0;
  std::uint32_t word = 0;

  bool operator==(const Hint&) const = default;
};

/// A value for every such argument of these steps in a row. With an `l2_bytes` of 0, nothing is prefetched.
std::vector<Hint> hints_of(std::span<const HintedStep> steps, std::int64_t l2_bytes,
                           const HintPolicy& policy);

}  // namespace kernfit
