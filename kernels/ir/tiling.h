#pragma once

// The rules that routines put on a scheduled stage. The schedule is the only source of a routine's tile
// sizes, so an edited schedule gives the kernel that it describes, or a `constraint` verdict that says why it
// cannot.

#include <stdexcept>

#include "kernels/ir/program.h"

namespace kernfit {

/// A schedule that its routine cannot run. Lowering turns this into a `constraint` verdict.
class BrokenRule : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* rule) {
  if (!holds) throw BrokenRule(rule);
}

/// The placements that a level of tiling may have.
constexpr unsigned kAcrossBlocks = kOnBlocks | kSerial;
constexpr unsigned kAnywhereOutside = kOnBlocks | kOnThreads | kSerial;

/// The loop that is `roots` fused in that order, or the one root itself.
LoopId axis_of(const Stage& stage, const std::vector<std::string_view>& roots);

/// The loop that is `parts` fused in that order, or the one part itself.
LoopId fusion_of(const Stage& stage, const std::vector<LoopId>& parts);

/// Whether a loop's blocks are a cluster. No other loop's may be.
bool is_the_cluster(const Stage& stage, const Loop& loop);

/// For routines with barriers, which every thread of a block must reach.
void require_no_idle_threads(const Stage& stage);

/// For routines that derive their indices from the thread's number, and guard a last, partial tile
/// themselves.
void require_threads(const Stage& stage, std::int64_t threads);

/// The pipeline stages that the schedule gives a buffer, which the routine keeps in `space`.
std::int64_t pipeline_stages_of(const Stage& stage, std::string_view buffer, MemorySpace space);

}  // namespace kernfit
