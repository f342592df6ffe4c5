#include "kernels/ir/tiling.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

std::string_view wanted_text(unsigned allowed) {
  if (allowed == kInRoutine) return "handed to the routine";
  if (allowed == kOnThreads) return "bound to threads";
  if (allowed == kOnBlocks) return "bound to blocks";
  return allowed == kAcrossBlocks ? "bound to blocks or serial" : "bound or serial";
}

bool leaves_remainder(const Stage& stage, const Loop& loop) {
  return loop.split_into && loop.extent % stage.loops[loop.split_into->inner].extent != 0;
}

}  // namespace

LoopId axis_of(const Stage& stage, const std::vector<std::string_view>& roots) {
  std::vector<LoopId> parts(roots.size());
  std::ranges::transform(roots, parts.begin(), [&](std::string_view root) {
    return static_cast<LoopId>(std::ranges::find(stage.loops, root, &Loop::name) - stage.loops.begin());
  });
  return fusion_of(stage, parts);
}

Loop::Halves halves_of(const Stage& stage, LoopId whole) {
  const Loop& loop = stage.loops[whole];
  if (!loop.split_into) throw BrokenRule(fmt::format("loop '{}' must be split", loop.name));
  return *loop.split_into;
}

LoopId fusion_of(const Stage& stage, const std::vector<LoopId>& parts) {
  if (parts.size() == 1) return parts.front();
  const std::optional<LoopId> fused = stage.loops[parts.front()].fused_into;
  if (fused && stage.loops[*fused].fused_from == parts) return *fused;
  std::string names;
  for (const LoopId part : parts) names += " " + stage.loops[part].name;
  throw BrokenRule(fmt::format("the loops{} must be fused, in that order", names));
}

Level level_at(const Stage& stage, LoopId id, unsigned allowed) {
  const Loop& loop = stage.loops[id];
  if ((loop.placement & ~allowed) != 0)
    throw BrokenRule(fmt::format("loop '{}' must be {}", loop.name, wanted_text(allowed)));
  return {id, loop.extent, loop.unrolled, loop.vectorized};
}

bool is_the_cluster(const Stage& stage, LoopId id) {
  const Loop& loop = stage.loops[id];
  const bool clustered = loop.clustered_at > 0 && loop.extent > 1;
  if (clustered && product(stage.cluster()) != loop.extent)
    throw BrokenRule(fmt::format("only loop '{}' may be a cluster", loop.name));
  return clustered;
}

Level take_level(const Stage& stage, LoopId& rest, unsigned allowed, bool first, bool last) {
  LoopId id = rest;
  if (!last) {
    const Loop& whole = stage.loops[rest];
    if (!whole.split_into) {
      throw BrokenRule(
          fmt::format("loop '{}' must be split, with its outer part {}", whole.name, wanted_text(allowed)));
    }
    id = whole.split_into->outer;
    rest = whole.split_into->inner;
    if (!first && leaves_remainder(stage, whole)) {
      throw BrokenRule(fmt::format("loop '{}' lies within a tile, so its factor {} must divide its extent {}",
                                   whole.name, stage.loops[rest].extent, whole.extent));
    }
  }
  return level_at(stage, id, allowed);
}

void require_no_idle_threads(const Stage& stage) {
  for (const Loop& loop : stage.loops) {
    if ((loop.placement & kOnThreads) != 0 && (loop.placement & kInRoutine) == 0 &&
        leaves_remainder(stage, loop)) {
      throw BrokenRule(
          fmt::format("the split of '{}' leaves threads idle, which would miss a barrier", loop.name));
    }
  }
}

void require_threads(const Stage& stage, std::int64_t threads) {
  std::int64_t bound = 1;
  for (const Loop& loop : stage.loops)
    bound = saturating_multiply(bound, loop.axis && loop.placement == kOnThreads ? loop.extent : 1);
  // With fewer, a bind is missing, which the verifier reports.
  require(bound <= threads, "a split leaves threads idle, which would miss a barrier");
  require(threads % 32 == 0, "a block must be whole warps");
}

std::int64_t slots_of(const Stage& stage, std::string_view buffer, MemorySpace space) {
  const auto staging = std::ranges::find(stage.stagings, buffer, &Staging::buffer);
  // Host memory passes here: the verifier has a verdict of its own for it.
  if (staging == stage.stagings.end() || (staging->space != space && staging->space != MemorySpace::Host)) {
    throw BrokenRule(fmt::format("it needs the step 'stage {} {}'", buffer, to_string(space)));
  }
  return staging->slots;
}

}  // namespace kernfit
