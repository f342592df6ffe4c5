#pragma once

#include "kernels/ir/program.h"

namespace kernfit {

/// Rewrites the program's loops step by step, then gives every loop the placements of its leaves.
/// Throws InputError for a step that makes no sense, such as one on a loop that does not exist.
void apply_steps(const Schedule& schedule, Program& program);

}  // namespace kernfit
