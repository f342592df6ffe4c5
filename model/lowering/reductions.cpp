#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/window.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

/// A thread takes at most this many terms. Longer rows are reduced in rounds, always in the same order.
constexpr std::int64_t kMostTerms = 128;

struct Combiner {
  std::string_view text;
  double identity;
};

constexpr Combiner kSum = {"{} + {}", 0};
constexpr Combiner kProduct = {"{} * {}", 1};
constexpr Combiner kLargest = {"kf::larger({}, {})", -HUGE_VAL};
constexpr Combiner kSmallest = {"kf::smaller({}, {})", HUGE_VAL};

/// `text` has {0}, {1} and so on for the operands, which broadcast to the first.
template <class... Others>
Value mapped(std::string text, const Value& first, const Others&... others) {
  const auto element = [text = std::move(text), first, ... others = others.broadcast_to(first.shape())](
                           Code& code, const Index& place) {
    // Braces fix the order in which the operands' code is written.
    const std::tuple names{first.at(code, place), others.at(code, place)...};
    return std::apply([&](const auto&... name) { return code.let(first.dtype, fmt::runtime(text), name...); },
                      names);
  };
  return Value::computed(first.dtype, first.shape(), element, ((first.cost + 1) + ... + others.cost));
}

/// From [rows, terms] to [rows, 1].
Value reduced(Network& network, const Value& matrix, Combiner combiner) {
  const std::int64_t terms = matrix.shape()[1];
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(terms, kMostTerms), 1);
  const auto element = [=](Code& code, const Index& place) {
    std::string result = code.variable(working_type(matrix.dtype), literal(matrix.dtype, combiner.identity));
    const std::string term =
        code.index("{} * {} + {}", code.open_loop(ceil_div(terms, parts)), parts, place[1]);
    code.statement("if ({} >= {}) break;", term, terms);
    code.statement("{} = {};", result,
                   fmt::format(fmt::runtime(combiner.text), result, matrix.at(code, {place[0], term})));
    code.close();
    return result;
  };
  const Value partial = network.compute(Value::computed(matrix.dtype, {matrix.shape()[0], parts}, element),
                                        is_real(matrix.dtype) ? DType::F32 : DType::I64);
  return parts == 1 ? partial : reduced(network, partial, combiner);
}

Value mean_of(Network& network, const Value& matrix) {
  return mapped("kf::quotient({0}, {1})", reduced(network, matrix, kSum),
                Value::filled(matrix.dtype, {}, static_cast<double>(matrix.shape()[1])));
}

Value log_sum_exp(Network& network, const Value& matrix) {
  const Value origin = mapped("fabsf({0}) < kf::infinity() ? {0} : 0", reduced(network, matrix, kLargest));
  return mapped("logf({0}) + {1}", reduced(network, mapped("expf({0} - {1})", matrix, origin), kSum), origin);
}

/// A tensor as a matrix with a row for each place along the axes that are kept.
struct Matrix {
  Shape order;
  Shape shape;
  Value value;

  Matrix(const Value& input, const std::function<bool(std::int64_t)>& is_reduced)
      : order(input.shape().size()) {
    for (std::int64_t next = 0; std::int64_t& axis : order) axis = next++;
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

Lowerer reduction(std::function<Value(Network&, const Value&)> reduce) {
  return [reduce = std::move(reduce)](Lowering& lowering) {
    const Value input = lowering.value(0);
    Shape axes = lowering.operand("axes", 1).value_or(Shape{});
    for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_in(axis, input.shape().size()));
    const bool all = axes.empty() && lowering.node().integer("noop_with_empty_axes", 0) == 0;
    lowering.give(reduce(lowering.network(), Matrix(input, [&](std::int64_t axis) {
                                               return all || std::ranges::count(axes, axis) > 0;
                                             }).value));
  };
}

Lowerer reduction(Combiner combiner, const char* before = "{0}", const char* after = "{0}") {
  return reduction([=](Network& network, const Value& matrix) {
    return mapped(after, reduced(network, mapped(before, matrix), combiner));
  });
}

void arg_extreme(Lowering& lowering) {
  const Value input = lowering.value(0);
  const std::size_t along = axis_in(lowering.node().integer("axis", 0), input.shape().size());
  const Value matrix = Matrix(input, [&](std::size_t axis) { return axis == along; }).value;
  const Value best =
      reduced(lowering.network(), matrix, lowering.node().op == "ArgMax" ? kLargest : kSmallest);
  const Combiner tie_break = lowering.node().integer("select_last_index", 0) != 0 ? kLargest : kSmallest;
  const auto element = [=](Code& code, const Index& place) {
    const std::string found = matrix.at(code, place);
    return code.let(DType::I64, "{0} == {1} || {0} != {0} ? {2} : {3}", found, best.at(code, {place[0], "0"}),
                    place[1], literal(DType::I64, tie_break.identity));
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
  const Value shifted = mapped("{0} - {1}", rows.value, reduced(lowering.network(), rows.value, kLargest));
  const Value total = reduced(lowering.network(), mapped("expf({0})", shifted), kSum);
  lowering.give(rows.restore(
      mapped(lowering.node().op == "Softmax" ? "expf({0}) / {1}" : "{0} - logf({1})", shifted, total)));
}

/// Gives the statistics too, if they are outputs.
Value standardised(const Lowering& lowering, const Value& rows) {
  const Value mean = mean_of(lowering.network(), rows);
  const Value variance = mean_of(lowering.network(), mapped("({0} - {1}) * ({0} - {1})", rows, mean));
  const Value scale = mapped("rsqrtf({0} + {1})", variance,
                             Value::filled(DType::F32, {}, lowering.node().number("epsilon", 1e-5)));
  lowering.give(mean, 1);
  lowering.give(scale, 2);
  return mapped("({0} - {1}) * {2}", rows, mean, scale).reshaped(lowering.output_shape());
}

void layer_norm(Lowering& lowering) {
  const auto parameter = [&](std::size_t input, double absent) {
    Value value =
        lowering.node().has_input(input) ? lowering.value(input) : Value::filled(DType::F32, {}, absent);
    expect(broadcast(value.shape(), lowering.output_shape()) == lowering.output_shape(),
           "its weight or bias is larger than its input");
    return value;
  };
  lowering.give(mapped("{0} * {1} + {2}", standardised(lowering, normalised_rows(lowering).value),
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
  lowering.give(mapped("{0} * {1} + {2}", result, lowering.value(1).reshaped({weights, 1}),
                       lowering.value(2).reshaped({weights, 1})));
}

}  // namespace

void add_reductions(Lowerers& lowerers) {
  lowerers.insert({
      {"ReduceSum", reduction(kSum)},
      {"ReduceProd", reduction(kProduct)},
      {"ReduceMax", reduction(kLargest)},
      {"ReduceMin", reduction(kSmallest)},
      {"ReduceMean", reduction(mean_of)},
      {"ReduceL1", reduction(kSum, "{0} < 0 ? -{0} : {0}")},
      {"ReduceL2", reduction(kSum, "{0} * {0}", "sqrtf({0})")},
      {"ReduceSumSquare", reduction(kSum, "{0} * {0}")},
      {"ReduceLogSum", reduction(kSum, "{0}", "logf({0})")},
      {"ReduceLogSumExp", reduction(log_sum_exp)},
      {"ArgMax", arg_extreme},
      {"ArgMin", arg_extreme},
      {"Softmax", softmax},
      {"LogSoftmax", softmax},
      {"LayerNormalization", layer_norm},
      {"InstanceNormalization", group_norm},
      {"GroupNormalization", group_norm},
  });
}

}  // namespace kernfit::lowering
