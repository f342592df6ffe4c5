#include "kernels/ir/lower.h"

#include <fmt/format.h>

#include <utility>

#include "core/arithmetic.h"
#include "kernels/ir/tiling.h"

namespace kernfit {
namespace {

/// Of a loop that is bound to blocks. Persistent CTAs are no more than their tiles.
std::optional<Extent> blocks_of(const Loop& bound, const Stage& stage) {
  const auto whole = std::ranges::find_if(stage.loops, [&](const Loop& loop) {
    return loop.split_into && &stage.loops[loop.split_into->inner] == &bound;
  });
  return whole != stage.loops.end() ? whole->run_time : bound.run_time;
}

/// Throws BrokenRule.
Launch launch_of(const Stage& stage) {
  Launch launch{.kernel = stage.name, .dynamic_shared = stage.routine.shared_bytes(), .starts_early = true};
  for (const Loop& loop : stage.loops) {
    if (!loop.axis) continue;
    const auto index = static_cast<std::size_t>(*loop.axis);
    (loop.placement == kOnBlocks ? launch.grid : launch.block).at(index % 3) = loop.extent;
    if (loop.axis == LaunchAxis::BlockX && loop.clustered_at == 0) {
      launch.blocks = blocks_of(loop, stage);
    } else if (loop.run_time) {
      throw BrokenRule(
          fmt::format("loop '{}' has a range of sizes, so only blockIdx.x can take it", loop.name));
    }
  }
  launch.block[0] =
      saturating_add(saturating_multiply(launch.block[0], stage.routine.lanes), stage.routine.producers);
  for (const std::string_view buffer : stage.routine.buffers) {
    if (!buffer.empty()) launch.arguments.emplace_back(buffer);
  }
  return launch;
}

/// Each extent that a run decides becomes an argument, so that no kernel spends time on deriving one.
void pass_extents(const Stage& stage, Plan& plan) {
  std::vector<std::string>& arguments = plan.launches.back().arguments;
  const auto pass = [&](const Extent& extent) {
    if (extent.is_constant()) return;
    auto scalar = std::ranges::find(plan.scalars, extent, &Scalar::extent);
    if (scalar == plan.scalars.end())
      scalar =
          plan.scalars.insert(scalar, {fmt::format("extent_{}", plan.scalars.size()), DType::I32, 0, extent});
    if (std::ranges::count(arguments, scalar->name) == 0) arguments.push_back(scalar->name);
  };
  for (const Loop& loop : stage.loops) pass(loop.size());
  for (const Routine::Size& size : stage.routine.sizes) pass(size.extent);
}

}  // namespace

Outcome<Program> lower(Program program, const Schedule& schedule, const RoutineFitter& fit_routine) {
  apply_steps(schedule, program);
  std::erase_if(program.stages, [](const Stage& stage) { return stage.optional && stage.called.empty(); });
  const Stage* previous = nullptr;
  for (Stage& stage : program.stages) {
    if (stage.called.empty()) {
      return reject(Verdict::Constraint,
                    fmt::format("stage {} calls no routine, so it computes nothing", stage.name),
                    "hand the innermost loops to a routine with a 'call' step");
    }
    try {
      stage.previous = std::exchange(previous, &stage);
      stage.routine = fit_routine(stage);
      stage.previous = nullptr;
      program.plan.launches.push_back(launch_of(stage));
    } catch (const BrokenRule& rule) {
      return Rejection{{{.verdict = Verdict::Constraint,
                         .message = fmt::format("{} cannot run this tiling: {}", stage.called, rule.what()),
                         .fix = "keep to the routine's rules, which docs/schedules.md lists",
                         .subject = stage.called,
                         .file = program.file,
                         .line = stage.called_at}}};
    }
    for (Buffer& workspace : std::exchange(stage.routine.workspaces, {})) {
      program.plan.buffers.push_back(std::move(workspace));
    }
    for (TensorMap& map : std::exchange(stage.routine.maps, {})) program.plan.maps.push_back(std::move(map));
    pass_extents(stage, program.plan);
  }
  return program;
}

}  // namespace kernfit
