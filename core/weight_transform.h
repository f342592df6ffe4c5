#pragma once

// Packings that multiply their source by a matrix, as Winograd's does with a filter.

#include "core/check.h"
#include "core/host_tensor.h"
#include "core/plan.h"

namespace kernfit {

/// The shape that a packing gathers from: its view, after any mix. Throws std::invalid_argument if the two do
/// not fit.
std::vector<std::int64_t> transformed_view(const Packing& packing);

/// The source times the packing's mix, with each sum rounded once.
HostTensor transformed(const HostTensor& source, const Packing& packing);

/// Exact, unless the plan has a mix: its weights are then no longer integers.
CheckKind strictest_check(const Plan& plan);

}  // namespace kernfit
