#include "kernels/ir/lower.h"

#include <fmt/format.h>

#include <utility>

#include "core/arithmetic.h"
#include "kernels/ir/tiling.h"

namespace kernfit {
namespace {

Launch launch_of(const Stage& stage) {
  Launch launch{.kernel = stage.name, .dynamic_shared = stage.routine.shared_bytes(), .starts_early = true};
  for (const Loop& loop : stage.loops) {
    if (!loop.axis) continue;
    const auto index = static_cast<std::size_t>(*loop.axis);
    (loop.placement == kOnBlocks ? launch.grid : launch.block).at(index % 3) = loop.extent;
  }
  launch.block[0] =
      saturating_add(saturating_multiply(launch.block[0], stage.routine.lanes), stage.routine.producers);
  for (const std::string_view buffer : stage.routine.buffers) {
    if (!buffer.empty()) launch.arguments.emplace_back(buffer);
  }
  return launch;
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
    program.plan.launches.push_back(launch_of(stage));
  }
  return program;
}

}  // namespace kernfit
