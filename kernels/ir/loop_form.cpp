#include "kernels/ir/loop_form.h"

#include <fmt/format.h>

#include <algorithm>

namespace kernfit {
namespace {

std::string_view wanted_text(unsigned allowed) {
  if (allowed == kInRoutine) return "handed to the routine";
  if (allowed == kOnThreads) return "bound to threads";
  if (allowed == kOnBlocks) return "bound to blocks";
  return allowed == kAcrossBlocks ? "bound to blocks or serial" : "bound or serial";
}

}  // namespace

LoopForm::LoopForm(const Stage& stage, Schedule form, unsigned allowed, Names outer, Names on_threads)
    : stage_(stage), form_(std::move(form)) {
  const auto add_coordinate = [&](std::string_view loop, unsigned placements) {
    coordinates_.push_back(static_cast<LoopId>(&require_placed(loop, placements) - stage.loops.data()));
  };
  for (const std::string_view loop : outer) add_coordinate(loop, allowed);
  for (const std::string_view loop : on_threads) add_coordinate(loop, kOnThreads);
  for (const Step& each : form_.steps) {
    const auto* call = std::get_if<step::Call>(&each);
    if (call == nullptr || call->routine != stage.called) continue;
    for (const std::string& loop : call->loops) require_placed(loop, kInRoutine);
  }
}

const Loop& LoopForm::require_placed(std::string_view name, unsigned allowed) const {
  const Loop& loop = (*this)[name];
  if ((loop.placement & ~allowed) != 0)
    throw BrokenRule(fmt::format("loop '{}' must be {}", loop.name, wanted_text(allowed)));
  return loop;
}

LoopForm::Match LoopForm::find(std::string_view name) const {
  for (const Step& each : form_.steps) {
    const auto* split = std::get_if<step::Split>(&each);
    if (split != nullptr && (split->outer == name || split->inner == name))
      return find_half(*split, split->inner == name);
    if (const auto* fuse = std::get_if<step::Fuse>(&each); fuse != nullptr && fuse->fused == name) {
      std::vector<LoopId> parts(fuse->loops.size());
      std::ranges::transform(fuse->loops, parts.begin(),
                             [&](const std::string& part) { return find(part).id; });
      return {fusion_of(stage_, parts)};
    }
  }
  return {axis_of(stage_, {name})};
}

LoopForm::Match LoopForm::find_half(const step::Split& split, bool inner) const {
  const auto [id, within_tile] = find(split.loop);
  const Loop& whole = stage_.loops[id];
  if (!whole.split_into) {
    throw BrokenRule(fmt::format("loop '{0}' must be split, as in 'split {0} N -> {1} {2}'", whole.name,
                                 split.outer, split.inner));
  }
  if (within_tile && stage_.leaves_remainder(whole)) {
    throw BrokenRule(fmt::format("loop '{}' lies within a tile, so its factor {} must divide its extent {}",
                                 whole.name, stage_.loops[whole.split_into->inner].extent, whole.extent));
  }
  return {inner ? whole.split_into->inner : whole.split_into->outer, within_tile || inner};
}

}  // namespace kernfit
