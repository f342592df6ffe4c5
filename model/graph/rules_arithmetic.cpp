// Element-wise operators, reductions and the operators that make constants.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/node_context.h"

namespace kernfit {
namespace {

using Unary = double (*)(double);
using Binary = double (*)(double, double);

Shape broadcast_inputs(const NodeContext& context) {
  Shape shape = context.shape(0);
  for (std::size_t i = 1; i < context.node().inputs.size(); ++i) shape = broadcast(shape, context.shape(i));
  return shape;
}

Rule unary(Unary function) {
  return [function](NodeContext& context) {
    context.yield(context.shape(0), [&](const Shape& place) { return function(context.at(0, place)); });
  };
}

double fold_inputs(const NodeContext& context, const Shape& place, Binary function) {
  double value = context.at(0, place);
  for (std::size_t i = 1; i < context.node().inputs.size(); ++i)
    value = function(value, context.at(i, place));
  return value;
}

/// Also for operators of any number of inputs.
Rule binary(Binary function, std::optional<int> type = {}) {
  return [function, type](NodeContext& context) {
    context.yield(
        broadcast_inputs(context), [&](const Shape& place) { return fold_inputs(context, place, function); },
        type);
  };
}

template <class Comparison>
Rule comparison() {
  return binary([](double left, double right) { return Comparison()(left, right) ? 1.0 : 0.0; }, kBool);
}

void modulo(NodeContext& context) {
  const Binary floored = [](double left, double right) { return left - right * std::floor(left / right); };
  const Binary truncated = [](double left, double right) { return std::fmod(left, right); };
  binary(context.node().integer("fmod", 0) != 0 ? truncated : floored)(context);
}

void where(NodeContext& context) {
  context.yield(
      broadcast_inputs(context),
      [&](const Shape& place) { return context.at(context.at(0, place) != 0 ? 1 : 2, place); },
      context.input(1).type);
}

void cast(NodeContext& context) {
  const int type = context.node().op == "Cast" ? static_cast<int>(context.node().integer("to", kUnknownType))
                                               : context.input(1).type;
  context.yield(context.shape(0), [&](const Shape& place) { return context.at(0, place); }, type);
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

/// Shape arithmetic only ever reduces to one value, so only that is folded.
Rule reduction(Binary function = nullptr) {
  return [function](NodeContext& context) {
    const Shape shape = reduced_shape(context, context.operand("axes", 1).value_or(Shape{}));
    context.yield(shape, [&](const Shape& /*place*/) {
      if (function == nullptr || product(shape) != 1 || context.values(0).empty()) throw NotKnown{};
      double value = context.values(0).front();
      for (const double next : std::span(context.values(0)).subspan(1)) value = function(value, next);
      return value;
    });
  };
}

void constant(NodeContext& context) {
  expect(context.node().attributes.size() == 1, "it must have one value");
  const auto& [name, attribute] = *context.node().attributes.begin();
  if (attribute.tensor && attribute.tensor->shape) {
    context.outputs().front() = *attribute.tensor;
  } else if (name.starts_with("value_int") || name.starts_with("value_float")) {
    const Shape shape = name.ends_with('s') ? Shape{std::ssize(attribute.numbers)} : Shape{};
    context.yield_values(shape, attribute.numbers, name.starts_with("value_int") ? kInt64 : kFloat);
  }
}

void constant_of_shape(NodeContext& context) {
  const Attribute* given = context.node().find("value");
  const Tensor zero{.type = kFloat, .values = std::vector{0.0}};
  const Tensor& value = given != nullptr && given->tensor ? *given->tensor : zero;
  context.yield(
      context.integers(0),
      [&](const Shape& /*place*/) {
        if (!value.values) throw NotKnown{};
        return value.values->at(0);
      },
      value.type);
}

void range(NodeContext& context) {
  const double start = context.values(0).at(0);
  const double step = context.values(2).at(0);
  const std::int64_t count =
      std::max<std::int64_t>(0, to_integer(std::ceil((context.values(1).at(0) - start) / step)));
  context.yield({count}, [&](const Shape& place) { return start + step * static_cast<double>(place[0]); });
}

void shape_of(NodeContext& context) {
  const Shape& shape = context.shape(0);
  const std::int64_t rank = std::ssize(shape);
  const auto bound = [&](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + rank : index, 0, rank);
  };
  const std::int64_t start = bound(context.node().integer("start", 0));
  const std::int64_t end = std::max(start, bound(context.node().integer("end", rank)));
  context.yield_values({end - start}, std::vector<double>(shape.begin() + start, shape.begin() + end),
                       kInt64);
  context.outputs().front().constant = true;
}

}  // namespace

void add_arithmetic_rules(Rules& rules) {
  const Binary sum = [](double left, double right) { return left + right; };
  const Binary times = [](double left, double right) { return left * right; };
  const Binary least = [](double left, double right) { return std::min(left, right); };
  const Binary most = [](double left, double right) { return std::max(left, right); };
  const Rule arg_extreme = [](NodeContext& context) {
    context.yield(reduced_shape(context, {context.node().integer("axis", 0)}), {}, kInt64);
  };
  rules.insert({
      {"Abs", unary([](double x) { return std::abs(x); })},
      {"Ceil", unary([](double x) { return std::ceil(x); })},
      {"Floor", unary([](double x) { return std::floor(x); })},
      {"Neg", unary([](double x) { return -x; })},
      {"Not", unary([](double x) { return 1 - x; })},
      {"Reciprocal", unary([](double x) { return 1 / x; })},
      {"Round", unary([](double x) { return std::nearbyint(x); })},
      {"Sqrt", unary([](double x) { return std::sqrt(x); })},
      {"Add", binary(sum)},
      {"Sum", binary(sum)},
      {"Sub", binary([](double left, double right) { return left - right; })},
      {"Mul", binary(times)},
      {"Div", binary([](double left, double right) { return left / right; })},
      {"Pow", binary([](double left, double right) { return std::pow(left, right); })},
      {"Mod", modulo},
      {"Min", binary(least)},
      {"Max", binary(most)},
      {"And", binary(least)},
      {"Or", binary(most)},
      {"Xor", comparison<std::not_equal_to<>>()},
      {"Equal", comparison<std::equal_to<>>()},
      {"Less", comparison<std::less<>>()},
      {"LessOrEqual", comparison<std::less_equal<>>()},
      {"Greater", comparison<std::greater<>>()},
      {"GreaterOrEqual", comparison<std::greater_equal<>>()},
      {"Mean", [](NodeContext& context) { context.yield(broadcast_inputs(context)); }},
      {"Where", where},
      {"Cast", cast},
      {"CastLike", cast},
      {"ReduceSum", reduction(sum)},
      {"ReduceProd", reduction(times)},
      {"ReduceMin", reduction(least)},
      {"ReduceMax", reduction(most)},
      {"ArgMax", arg_extreme},
      {"ArgMin", arg_extreme},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Range", range},
      {"Shape", shape_of},
      {"Size",
       [](NodeContext& context) {
         context.yield_values({}, std::vector{static_cast<double>(product(context.shape(0)))}, kInt64);
       }},
  });
  for (const char* op :
       {"ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"}) {
    rules[op] = reduction();
  }
}

}  // namespace kernfit
