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

}  // namespace kernfit
