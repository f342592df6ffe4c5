// The operators that reduce.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/ops/reduce.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

Expr same(const Expr& x) { return x; }
Value log_sum_exp(Network& network, const Value& matrix) {
  const Value origin = pointwise([](const Expr& most) { return select(abs(most) < HUGE_VAL, most, 0); },
                                 reduced(network, matrix, kLargest));
  const Value total = reduced(network, pointwise(expr::exp, pointwise(std::minus(), matrix, origin)), kSum);
  return pointwise(std::plus(), pointwise(expr::log, total), origin);
}

Shape reduced_shape(const NodeContext& context, Shape axes) {
  const Shape& shape = context.shape(0);
  const bool all = axes.empty() && context.node().integer("noop_with_empty_axes", 0) == 0;
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_in(axis, shape.size()));
  Shape result;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!all && std::ranges::find(axes, axis) == axes.end()) {
      result.push_back(shape[static_cast<std::size_t>(axis)]);
    } else if (context.node().integer("keepdims", 1) != 0) {
      result.push_back(1);
    }
  }
  return result;
}

/// A matrix of integers is first converted to `integer_type`, if that is given.
Operator reduction(const std::function<Value(Network&, const Value&)>& reduce,
                   std::optional<DType> integer_type = {}) {
  const auto infer = [](NodeContext& context) {
    context.yield(reduced_shape(context, context.operand("axes", 1).value_or(Shape{})));
  };
  const auto lower = [=](Lowering& lowering) {
    Value input = lowering.open_value(0);
    if (integer_type && !expr::is_real(input.dtype)) input = input.as(*integer_type);
    Shape axes = lowering.operand("axes", 1).value_or(Shape{});
    for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_in(axis, input.shape().size()));
    const bool all = axes.empty() && lowering.node().integer("noop_with_empty_axes", 0) == 0;
    const Matrix matrix(input, [&](std::int64_t axis) { return all || std::ranges::count(axes, axis) > 0; });
    lowering.give(matrix.restore_reduced(
        reduce(lowering.network(), matrix.value()).as(lowering.output_dtype()), lowering.output_shape()));
  };
  return {infer, lower, kAllButFirst};
}

/// Roots and logarithms of integers are taken of a real sum.
Operator reduction(Combiner combiner, Expr (*before)(const Expr&) = same, Expr (*after)(const Expr&) = same) {
  return reduction(
      [=](Network& network, const Value& matrix) {
        return pointwise(after, reduced(network, pointwise(before, matrix), combiner));
      },
      after == same ? std::nullopt : std::optional(DType::F64));
}

void arg_shape(NodeContext& context) {
  context.yield(reduced_shape(context, {context.node().integer("axis", 0)}), kInt64);
}

void arg_extreme(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const std::size_t along = axis_in(lowering.node().integer("axis", 0), input.shape().size());
  const Matrix rows(input, [&](std::size_t axis) { return axis == along; });
  const Value& matrix = rows.value();
  const Value best =
      reduced(lowering.network(), matrix, lowering.node().op == "ArgMax" ? kLargest : kSmallest);
  const Combiner tie_break = lowering.node().integer("select_last_index", 0) != 0 ? kLargest : kSmallest;
  const auto element = [=](const Index& place) {
    const Expr found = matrix.at(place);
    return select(equal(found, best.at({place[0], 0})) || is_nan(found), place[1],
                  tie_break.identity(DType::I32));
  };
  const Value places =
      Value::computed(DType::I32, matrix.shape(), element, matrix.cost + 4).with(matrix.extents);
  lowering.give(rows.restore_reduced(reduced(lowering.network(), places, tie_break).as(DType::I64),
                                     lowering.output_shape()));
}

}  // namespace

void add_reductions(Registry& registry) {
  registry.add_shape_arithmetic({{"ReduceSum", reduction(kSum)},
                                 {"ReduceProd", reduction(kProduct)},
                                 {"ReduceMax", reduction(kLargest)},
                                 {"ReduceMin", reduction(kSmallest)}});
  registry.add({
      {"ReduceMean", reduction(mean_of, DType::I64)},
      {"ReduceL1", reduction(kSum, expr::abs)},
      {"ReduceL2", reduction(kSum, square, expr::sqrt)},
      {"ReduceSumSquare", reduction(kSum, square)},
      {"ReduceLogSum", reduction(kSum, same, expr::log)},
      {"ReduceLogSumExp", reduction(log_sum_exp, DType::F64)},
      {"ArgMax", {arg_shape, arg_extreme}},
      {"ArgMin", {arg_shape, arg_extreme}},
  });
}

}  // namespace kernfit::ops
