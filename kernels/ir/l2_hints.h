#pragma once

#include "kernels/ir/program.h"
#include "kernfit/target.h"

// Scalars by which a bundle makes better use of L2 across its layers. They never change a result, and are 0
// unless a bundle sets them.

namespace kernfit::l2_hints {

// A model's weights may not fit L2 together. So a kernel that has loaded its own weights asks L2 for a later
// layer's.
constexpr std::string_view kWeights = "packed_weight";
/// From the start of the kernel's own weights, and how much: both in units.
constexpr std::string_view kPrefetchOffset = "prefetch_offset";
constexpr std::string_view kPrefetchSize = "prefetch_size";
constexpr std::int64_t kUnitBytes = 256;

/// Of a tensor that overflows L2, only the end is still there when its layer finishes. With this set, a
/// kernel takes its tiles from last to first, and so starts on that end.
constexpr std::string_view kBackwards = "backwards";

constexpr bool is_scalar(std::string_view name) {
  return name == kPrefetchOffset || name == kPrefetchSize || name == kBackwards;
}

/// Gives the program's launches those that can be of use on the target.
void add_scalars(Program& program, const Target& target);

}  // namespace kernfit::l2_hints
