#pragma once

// Shapes that differ from run to run. Passes work on the largest one, of which a run's tensor is a corner. In
// memory that corner is dense, so two shapes describe the same buffer if they keep the same elements.

#include "model/graph/graph.h"

namespace kernfit {

using RangedShape = std::vector<Extent>;

/// With each fixed axis merged into the one before it. Equal for shapes that keep the same elements. With one
/// entry, those are the first of the largest shape's.
RangedShape merged_axes(const RangedShape& shape);

/// The shape that keeps the same elements, and whose largest is `largest`. Nothing if there is none.
std::optional<RangedShape> regrouped(const RangedShape& shape, const Shape& largest,
                                     const SizeRanges& ranges);

RangedShape permuted(const RangedShape& shape, const Shape& order);

/// Gives the outputs of a node that has been inferred their extents and formulas. Those that have none, since
/// no polynomial gives their sizes, become `bounded`. Throws SameSize.
void infer_ranges(const Node& node, Graph& graph);

/// Thrown where a node needs two of the graph's ranges to be one.
struct SameSize {
  std::size_t first = 0;
  std::size_t second = 0;
};
/// Throws that, if these are two and have the same ends.
void expect_same_size(std::size_t first, std::size_t second, const SizeRanges& ranges);

}  // namespace kernfit
