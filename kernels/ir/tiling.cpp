#include "kernels/ir/tiling.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/ranges.h"

namespace kernfit {

LoopId axis_of(const Stage& stage, const std::vector<std::string_view>& roots) {
  const auto parts = mapped(roots, [&](std::string_view root) {
    return static_cast<LoopId>(std::ranges::find(stage.loops, root, &Loop::name) - stage.loops.begin());
  });
  return fusion_of(stage, parts);
}

LoopId fusion_of(const Stage& stage, const std::vector<LoopId>& parts) {
  if (parts.size() == 1) return parts.front();
  const std::optional<LoopId> fused = stage.loops[parts.front()].fused_into;
  if (fused && stage.loops[*fused].fused_from == parts) return *fused;
  std::string names;
  for (const LoopId part : parts) names += " " + stage.loops[part].name;
  throw BrokenRule(fmt::format("the loops{} must be fused, in that order", names));
}

bool is_the_cluster(const Stage& stage, const Loop& loop) {
  const bool clustered = loop.clustered_at > 0 && loop.extent > 1;
  if (clustered && product(stage.cluster()) != loop.extent)
    throw BrokenRule(fmt::format("only loop '{}' may be a cluster", loop.name));
  return clustered;
}

void require_no_idle_threads(const Stage& stage) {
  for (const Loop& loop : stage.loops) {
    if ((loop.placement & kOnThreads) != 0 && (loop.placement & kInRoutine) == 0 &&
        stage.leaves_remainder(loop)) {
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

std::int64_t pipeline_stages_of(const Stage& stage, std::string_view buffer, MemorySpace space) {
  const auto staging = std::ranges::find(stage.stagings, buffer, &Staging::buffer);
  // Host memory passes here: the verifier has a verdict of its own for it.
  if (staging == stage.stagings.end() || (staging->space != space && staging->space != MemorySpace::Host)) {
    throw BrokenRule(fmt::format("it needs the step 'stage {} {}'", buffer, to_string(space)));
  }
  return staging->pipeline_stages;
}

}  // namespace kernfit
