#include "kernels/ir/l2_hints.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit::l2_hints {
namespace {

bool overflows_l2(const Plan& plan, const Target& target) {
  std::int64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.name == "input" || buffer.name == "residual" || buffer.name == "output")
      bytes = saturating_add(bytes, buffer.bytes());
  }
  // The tensors of its neighbours take their share too.
  return bytes > 512 * target.l2_kib;
}

}  // namespace

void add_scalars(Program& program, const Target& target) {
  Plan& plan = program.plan;
  const auto add = [&](Launch& launch, std::string_view name) {
    launch.arguments.emplace_back(name);
    plan.scalars.push_back({std::string(name), DType::I32});
  };
  const auto weighted = std::ranges::find_if(
      plan.launches, [](const Launch& each) { return std::ranges::count(each.arguments, kWeights) > 0; });
  // Bulk prefetches came with Hopper and CUDA 12.
  if (weighted != plan.launches.end() && target.arch >= 90 && (target.cuda == 0 || target.cuda >= 12000)) {
    add(*weighted, kPrefetchOffset);
    add(*weighted, kPrefetchSize);
  }
  const Stage& stage = program.stages.front();
  if (plan.launches.size() == 1 && stage.routine.tile_order != Routine::TileOrder::Fixed &&
      stage.cluster()[0] == 1 && overflows_l2(plan, target))
    add(plan.launches.front(), kBackwards);
}

}  // namespace kernfit::l2_hints
