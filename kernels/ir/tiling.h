#pragma once

// How a routine reads its tile sizes off a scheduled stage. The schedule is the only source of those sizes,
// so an edited schedule gives the kernel that it describes, or a `constraint` verdict that says why it
// cannot.

#include <array>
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

struct Level {
  LoopId id = 0;
  std::int64_t extent = 1;
  bool unrolled = false;
  bool vectorized = false;
};

/// The loop that is `roots` fused in that order, or the one root itself.
LoopId axis_of(const Stage& stage, const std::vector<std::string_view>& roots);

/// The two loops that a loop must have been split into.
Loop::Halves halves_of(const Stage& stage, LoopId whole);

/// The loop that is `parts` fused in that order, or the one part itself.
LoopId fusion_of(const Stage& stage, const std::vector<LoopId>& parts);

/// A loop that has one of the `allowed` placements, or none.
Level level_at(const Stage& stage, LoopId id, unsigned allowed);

/// Whether a loop's blocks are a cluster. No other loop's may be.
bool is_the_cluster(const Stage& stage, LoopId id);

/// Takes the next level off `rest`: its outer half, or all of it if this is the `last` level.
Level take_level(const Stage& stage, LoopId& rest, unsigned allowed, bool first, bool last);

/// An axis as nested levels, outermost first, each with one of the `allowed` placements. Only the outermost
/// split may leave a remainder. A loop that is placed nowhere passes, for the verifier to report.
template <class... Placements>
std::array<Level, sizeof...(Placements)> levels_of(const Stage& stage,
                                                   const std::vector<std::string_view>& roots,
                                                   Placements... allowed) {
  LoopId rest = axis_of(stage, roots);
  std::size_t taken = 0;
  const auto next = [&](unsigned placements) {
    ++taken;
    return take_level(stage, rest, placements, taken == 1, taken == sizeof...(Placements));
  };
  return {next(allowed)...};
}

/// For routines with barriers, which every thread of a block must reach.
void require_no_idle_threads(const Stage& stage);

/// For routines that take their places from the thread's number, and see to a last, partial tile themselves.
void require_threads(const Stage& stage, std::int64_t threads);

/// The slots that the schedule gives a buffer, which the routine keeps in `space`.
std::int64_t slots_of(const Stage& stage, std::string_view buffer, MemorySpace space);

}  // namespace kernfit
