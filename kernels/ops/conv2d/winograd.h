#pragma once

// FP32 3 by 3 convolutions in fewer multiplications: kernels/ops/conv2d/winograd.cuh. Two optional stages,
// which transform the input and multiply it, come before the operator's own, which then only transforms the
// output.

#include "kernels/ir/family.h"
#include "kernels/ops/conv2d/shape.h"

namespace kernfit::conv2d {

/// A direct convolution's multiplications over those of the largest tile.
constexpr double kMostWinogradSaving = 9.0 * 5 * 5 / (7 * 7);

Family winograd_family(const Conv2d& conv);

/// Adds nothing for a convolution of another kind.
void add_winograd_stages(const Conv2d& conv, Program& program);

/// Whether the family must fit the stage, whichever routine that calls.
bool is_winograd_stage(const Stage& stage);

Routine fit_winograd_stage(const Conv2d& conv, const Stage& stage);

}  // namespace kernfit::conv2d
