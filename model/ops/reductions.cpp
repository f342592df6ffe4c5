// Reductions, and the norms and softmaxes that are no tuned layers.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/window.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// A thread reduces at most this many elements. Longer rows take several rounds, always in the same order.
constexpr std::int64_t kLongestRound = 128;

struct Combiner {
  Expr (*combine)(const Expr&, const Expr&);
  Expr (*identity)(DType);
};
constexpr Combiner kSum = {expr::operator+, [](DType type) { return cast(0, type); }};
constexpr Combiner kProduct = {expr::operator*, [](DType type) { return cast(1, type); }};
constexpr Combiner kLargest = {expr::max, expr::lowest};
constexpr Combiner kSmallest = {expr::min, expr::highest};

/// `function` of each element of `first` and of the others, which broadcast to it.
template <class Function, class... Others>
Value pointwise(Function function, const Value& first, const Others&... others) {
  const auto element = [function, first, ... others = others.broadcast_to(first.shape())](
                           const Index& place) { return function(first.at(place), others.at(place)...); };
  return Value::computed(first.dtype, first.shape(), element, ((first.cost + 1) + ... + others.cost));
}

Expr same(const Expr& x) { return x; }
Expr square(const Expr& x) { return x * x; }
Expr scale_and_shift(const Expr& x, const Expr& scale, const Expr& shift) { return x * scale + shift; }

/// From [rows, columns] to [rows, 1].
Value reduced(Network& network, const Value& matrix, Combiner combiner) {
  const std::int64_t columns = matrix.shape()[1];
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(columns, kLongestRound), 1);
  const DType type = expr::arithmetic_type(matrix.dtype);
  const auto element = [=](const Index& place) {
    return loop(ceil_div(columns, parts), combiner.identity(type), [&](const Expr& i, const Expr& before) {
      const Expr column = i * parts + place[1];
      return if_else(columns % parts == 0 || column < columns,
                     combiner.combine(before, matrix.at({place[0], column})), before);
    });
  };
  const Value partial =
      network.compute(Value::computed(matrix.dtype, {matrix.shape()[0], parts}, element), type);
  return parts == 1 ? partial : reduced(network, partial, combiner);
}

Value mean_of(Network& network, const Value& matrix) {
  return pointwise([count = matrix.shape()[1]](const Expr& sum) { return sum / count; },
                   reduced(network, matrix, kSum));
}

Value log_sum_exp(Network& network, const Value& matrix) {
  const Value origin = pointwise([](const Expr& most) { return select(abs(most) < HUGE_VAL, most, 0); },
                                 reduced(network, matrix, kLargest));
  const Value total = reduced(network, pointwise(expr::exp, pointwise(std::minus(), matrix, origin)), kSum);
  return pointwise(std::plus(), pointwise(expr::log, total), origin);
}

/// A tensor as a matrix with a row for each place along the axes that are kept.
struct Matrix {
  Shape order;
  Shape shape;
  Value value;

  Matrix(const Value& input, const std::function<bool(std::int64_t)>& is_reduced)
      : order(counting_to(input.shape().size())) {
    const auto kept = static_cast<std::size_t>(
        std::ranges::stable_partition(order, std::not_fn(is_reduced)).begin() - order.begin());
    shape = input.permuted(order).shape();
    value = input.permuted(order).reshaped(
        {product(std::span(shape).first(kept)), product(std::span(shape).subspan(kept))});
  }

  [[nodiscard]] Value restore(const Value& other) const {
    return other.reshaped(shape).permuted(inverse(order));
  }
};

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
    Value input = lowering.value(0);
    if (integer_type && !expr::is_real(input.dtype)) input = input.as(*integer_type);
    Shape axes = lowering.operand("axes", 1).value_or(Shape{});
    for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_in(axis, input.shape().size()));
    const bool all = axes.empty() && lowering.node().integer("noop_with_empty_axes", 0) == 0;
    const Matrix matrix(input, [&](std::int64_t axis) { return all || std::ranges::count(axes, axis) > 0; });
    lowering.give(reduce(lowering.network(), matrix.value).as(lowering.output_dtype()));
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
  const Value input = lowering.value(0);
  const std::size_t along = axis_in(lowering.node().integer("axis", 0), input.shape().size());
  const Value matrix = Matrix(input, [&](std::size_t axis) { return axis == along; }).value;
  const Value best =
      reduced(lowering.network(), matrix, lowering.node().op == "ArgMax" ? kLargest : kSmallest);
  const Combiner tie_break = lowering.node().integer("select_last_index", 0) != 0 ? kLargest : kSmallest;
  const auto element = [=](const Index& place) {
    const Expr found = matrix.at(place);
    return select(equal(found, best.at({place[0], 0})) || is_nan(found), place[1],
                  tie_break.identity(DType::I64));
  };
  lowering.give(reduced(lowering.network(), Value::computed(DType::I64, matrix.shape(), element), tie_break));
}

Matrix normalised_rows(const Lowering& lowering) {
  const Value input = lowering.value(0);
  const auto axes = normalised_axes(lowering.node(), lowering.graph(), input.shape().size());
  return {input, [&](std::int64_t axis) { return axis >= axes.first && axis < axes.second; }};
}

void softmax(Lowering& lowering) {
  const Matrix rows = normalised_rows(lowering);
  const Value shifted =
      pointwise(std::minus(), rows.value, reduced(lowering.network(), rows.value, kLargest));
  const Value total = reduced(lowering.network(), pointwise(expr::exp, shifted), kSum);
  lowering.give(rows.restore(lowering.node().op == "Softmax"
                                 ? pointwise(std::divides(), pointwise(expr::exp, shifted), total)
                                 : pointwise(std::minus(), shifted, pointwise(expr::log, total))));
}

/// Gives the statistics too, if they are outputs.
Value standardised(const Lowering& lowering, const Value& rows) {
  const Value mean = mean_of(lowering.network(), rows);
  const Value centred = pointwise(std::minus(), rows, mean);
  const Value scale = pointwise([epsilon = lowering.node().number("epsilon", 1e-5)](
                                    const Expr& variance) { return rsqrt(variance + epsilon); },
                                mean_of(lowering.network(), pointwise(square, centred)));
  for (const auto& [output, statistic] : {std::pair{1U, mean}, {2U, scale}}) {
    if (lowering.has_output(output)) lowering.give(statistic.as(lowering.output_dtype(output)), output);
  }
  return pointwise(std::multiplies(), centred, scale).reshaped(lowering.output_shape());
}

void layer_norm_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  context.yield(shape);
  std::fill(
      shape.begin() + static_cast<std::ptrdiff_t>(axis_in(context.node().integer("axis", -1), shape.size())),
      shape.end(), 1);
  for (int statistic = 0; statistic < 2; ++statistic) context.yield(shape, kFloat);
}

void layer_norm(Lowering& lowering) {
  const auto parameter = [&](std::size_t input, double absent) {
    Value value =
        lowering.node().has_input(input) ? lowering.value(input) : Value::filled(DType::F32, {}, absent);
    expect(broadcast(value.shape(), lowering.output_shape()) == lowering.output_shape(),
           "its weight or bias is larger than its input");
    return value;
  };
  lowering.give(pointwise(scale_and_shift, standardised(lowering, normalised_rows(lowering).value),
                          parameter(1, 1), parameter(2, 0)));
}

/// An instance norm has a group for each channel. The weights are by channel or, before opset 21, by group.
void group_norm(Lowering& lowering) {
  const Value input = lowering.value(0);
  const std::int64_t images = input.shape().at(0);
  const std::int64_t channels = input.shape().at(1);
  const std::int64_t groups = lowering.node().integer("num_groups", channels);
  const std::int64_t weights = product(lowering.shape(1));
  expect(images > 0 && groups > 0 && channels % groups == 0 && (weights == channels || weights == groups) &&
             weights > 0 && product(lowering.shape(2)) == weights,
         "its groups or weights do not suit its channels");
  const std::int64_t each = product(input.shape()) / images;
  const Value result = standardised(lowering, input.reshaped({images * groups, each / groups}))
                           .reshaped({images, weights, each / weights});
  lowering.give(pointwise(scale_and_shift, result, lowering.value(1).reshaped({weights, 1}),
                          lowering.value(2).reshaped({weights, 1})));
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
      {"Softmax", {same_shape, softmax}},
      {"LogSoftmax", {same_shape, softmax}},
      {"LayerNormalization", {layer_norm_shape, layer_norm}},
      {"InstanceNormalization", {same_shape, group_norm}},
      {"GroupNormalization", {same_shape, group_norm}},
  });
}

}  // namespace kernfit::ops
