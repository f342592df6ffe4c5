#pragma once

// Which sizes of a run a layer's kernels take.

#include "kernels/ops/ranged_workload.h"
#include "model/graph/layer.h"
#include "model/graph/ranged_shape.h"

namespace kernfit::lowering {

/// An operand's sizes in a run, in the order of its buffer. Nothing where that order splits a range.
std::optional<RangedShape> buffer_sizes(const Operand& operand, const RangedShape& of_value,
                                        const SizeRanges& ranges);

/// The keys of the layer's workload that follow a run's sizes. Empty if none can: the layer then runs at the
/// largest sizes, with zeros around a run's data.
RangedWorkload::Keys ranged_keys(const Layer& layer, const Graph& graph);

}  // namespace kernfit::lowering
