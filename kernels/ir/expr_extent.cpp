#include "kernels/ir/expr_extent.h"

#include "kernels/ir/expr_math.h"

namespace kernfit::expr {
namespace {

using Kind = Expr::Kind;

bool fits(const Extent& extent, DType type, const SizeRanges& ranges) {
  const auto [least, most] = extent.bounds(ranges);
  return least >= lowest(type)->number.integer && most <= highest(type)->number.integer;
}

/// Whether it is 0, if the bounds tell.
std::optional<bool> is_zero(const Extent& extent, const SizeRanges& ranges) {
  const auto [least, most] = extent.bounds(ranges);
  return least > 0 || most < 0 || least == most ? std::optional(least == 0) : std::nullopt;
}

std::optional<Extent> combined(Algebra algebra, const Extent& left, const Extent& right,
                               const SizeRanges& ranges) {
  const auto [least, most] = (left - right).bounds(ranges);
  const auto decided = [](bool is_first, bool is_second, const Extent& first, const Extent& second) {
    return is_first || is_second ? std::optional(is_first ? first : second) : std::nullopt;
  };
  switch (algebra) {
    case Algebra::Add: return left + right;
    case Algebra::Subtract: return left - right;
    case Algebra::Multiply: return left * right;
    case Algebra::Quotient:
    case Algebra::IndexQuotient: return left.over(right);
    case Algebra::Remainder:
    case Algebra::IndexRemainder: return left.over(right) ? std::optional<Extent>(0) : std::nullopt;
    case Algebra::Less: return decided(most < 0, least >= 0, 1, 0);
    case Algebra::LessEqual: return decided(most <= 0, least > 0, 1, 0);
    case Algebra::Equal: return decided(left == right, least > 0 || most < 0, 1, 0);
    case Algebra::Min: return decided(most <= 0, least >= 0, left, right);
    case Algebra::Max: return decided(least >= 0, most <= 0, left, right);
    default: return std::nullopt;
  }
}

std::optional<Extent> unwrapped(const Expr& x, const SizeRanges& ranges) {
  if (x.is_constant()) return static_cast<std::int64_t>(x->number.integer);
  if (const auto index = run_size_index(x)) return Extent::of_size(*index);
  if (x->kind != Kind::Cast && x->kind != Kind::Call && x->kind != Kind::Select && x->kind != Kind::IfElse)
    return std::nullopt;
  std::optional<Extent> first = extent_of(x->operands.front(), ranges);
  if (!first || (x->kind == Kind::Cast && x->type != DType::Bool)) return first;
  if (x->kind != Kind::Call) {
    const std::optional<bool> is_false = is_zero(*first, ranges);
    if (!is_false) return std::nullopt;
    return x->kind == Kind::Cast ? Extent(*is_false ? 0 : 1)
                                 : extent_of(x->operands[*is_false ? 2 : 1], ranges);
  }
  const std::optional<Extent> last = x->operands.size() > 1 ? extent_of(x->operands.back(), ranges) : first;
  if (!last) return std::nullopt;
  if (!first->is_constant() || !last->is_constant())
    return combined(x->primitive.algebra, *first, *last, ranges);
  return static_cast<std::int64_t>(apply(*x, {first->at({})}, {last->at({})}).integer);
}

}  // namespace

Expr expression_of(const Extent& extent) {
  Expr sum = 0;
  for (const auto& [factors, coefficient] : extent.terms()) {
    Expr term = coefficient;
    for (const Extent::Factor& factor : factors) term = run_size(factor.size) * term;
    sum = term + sum;
  }
  return sum;
}

std::optional<Extent> extent_of(const Expr& x, const SizeRanges& ranges) {
  if (is_real(x->type) || (x.is_constant() && x->number.integer > INT64_MAX)) return std::nullopt;
  std::optional<Extent> extent = unwrapped(x, ranges);
  return extent && (x->type == DType::Bool || fits(*extent, x->type, ranges)) ? extent : std::nullopt;
}

std::optional<Number> value_at(const Expr& x, std::span<const std::int64_t> sizes) {
  if (x.is_constant()) return x->number;
  if (const auto index = run_size_index(x)) return Number{sizes[*index]};
  if (x->kind == Kind::Loop || x->kind == Kind::Load || x->kind == Kind::Variable) return std::nullopt;
  const std::optional<Number> first = value_at(x->operands.front(), sizes);
  if (!first) return std::nullopt;
  if (x->kind == Kind::Select || x->kind == Kind::IfElse)
    return value_at(x->operands[first->integer != 0 ? 1 : 2], sizes);
  const std::optional<Number> last = x->operands.size() > 1 ? value_at(x->operands.back(), sizes) : first;
  return last ? std::optional(apply(*x, *first, *last)) : std::nullopt;
}

}  // namespace kernfit::expr
