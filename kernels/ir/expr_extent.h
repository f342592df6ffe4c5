#pragma once

// Between expressions and the extents that a run's sizes decide.

#include "core/extent.h"
#include "kernels/ir/expr.h"

namespace kernfit::expr {

/// As an I32, or a literal. Equal extents give equal expressions. It must be a polynomial in the sizes alone.
Expr expression_of(const Extent& extent);

/// The polynomial that an integer or a truth value equals for all sizes in the ranges. Nothing if it reads a
/// tensor, or the bounds do not decide one of its comparisons.
std::optional<Extent> extent_of(const Expr& x, const SizeRanges& ranges);

/// For an expression that reads no tensor. Nothing if it has a loop.
std::optional<Number> value_at(const Expr& x, std::span<const std::int64_t> sizes);

}  // namespace kernfit::expr
