#pragma once

// Weight transforms: packings that first multiply their source by a matrix, as Winograd's does with a filter.

#include "core/check.h"
#include "core/host_tensor.h"
#include "core/plan.h"

namespace kernfit {

/// The shape that a packing gathers from: its view, after any weight transform. Throws std::invalid_argument
/// if the transform does not fit the view.
std::vector<std::int64_t> transformed_view(const Packing& packing);

/// The source times the packing's weight transform, with each element rounded once.
HostTensor transformed(const HostTensor& source, const Packing& packing);

/// Exact, unless the plan has a weight transform, after which its weights are no longer integers.
CheckKind strictest_check(const Plan& plan);

}  // namespace kernfit
