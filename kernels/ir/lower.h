#pragma once

#include <functional>

#include "kernels/ir/program.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// Fits the routine that a stage calls to the stage's loops. Throws BrokenRule.
using RoutineFitter = std::function<Routine(const Stage&)>;

/// Applies the schedule, fits each stage's routine, and derives the launches. Throws InputError as
/// apply_steps does.
Outcome<Program> lower(Program program, const Schedule& schedule, const RoutineFitter& fit_routine);

/// Rewrites the program's loops step by step, then gives every loop the placements of its leaves.
/// Throws InputError for a step that makes no sense, such as one on a loop that does not exist.
void apply_steps(const Schedule& schedule, Program& program);

}  // namespace kernfit
