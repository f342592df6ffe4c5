#pragma once

#include "core/extent.h"
#include "core/json.h"

namespace kernfit {

/// A list of terms, each a coefficient and then its factors: the index of a size, or [dividend, divisor].
Json extent_json(const Extent& extent);
/// Throws std::exception for another form, or a size that is not among the ranges.
Extent extent_from_json(const Json& json, const SizeRanges& ranges);

}  // namespace kernfit
