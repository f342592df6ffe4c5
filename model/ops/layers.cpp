// The operators that tuned layers compute, and the shapes of some that cannot be built: `tune` still finds
// the layers after those.

#include <algorithm>

#include "core/arithmetic.h"
#include "model/graph/passes.h"
#include "model/graph/window.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

void conv(NodeContext& context) {
  const Shape& input = context.shape(0);
  const Shape& weight = context.shape(1);
  const auto window = filter_window(context.node(), input, weight);
  const std::int64_t groups = context.node().integer("group", 1);
  expect(saturating_multiply(weight[1], groups) == input[1],
         "its input has {} channels, and its weights take {} in each of {} groups", input[1], weight[1],
         groups);
  Shape shape = {input[0], weight[0]};
  for (const WindowAxis& axis : window) shape.push_back(axis.positions(false));
  context.yield(shape);
}

void conv_transpose(NodeContext& context) {
  const Node& node = context.node();
  const auto window = filter_window(node, context.shape(0), context.shape(1));
  const Shape given = node.integers("output_shape");
  const Shape extra = node.integers("output_padding", Shape(window.size(), 0));
  Shape shape = {context.shape(0)[0], saturating_multiply(context.shape(1)[1], node.integer("group", 1))};
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    if (!given.empty()) {
      shape.push_back(given.at(given.size() - window.size() + i));
    } else if (node.text("auto_pad", "").starts_with("SAME")) {
      shape.push_back(axis.size * axis.stride);
    } else {
      shape.push_back(saturating_add(
          (axis.size - 1) * axis.stride + axis.span() - axis.pad_before - axis.pad_after, extra.at(i)));
    }
  }
  context.yield(shape);
}

void gemm(NodeContext& context) {
  const std::size_t rows = context.node().integer("transA", 0) != 0 ? 1 : 0;
  const std::size_t columns = context.node().integer("transB", 0) != 0 ? 0 : 1;
  expect(context.shape(0).at(1 - rows) == context.shape(1).at(1 - columns),
         "the inner sizes of its operands differ");
  context.yield({context.shape(0).at(rows), context.shape(1).at(columns)});
}

void matmul(NodeContext& context) {
  const Shape& left = context.shape(0);
  const Shape& right = context.shape(1);
  expect(!left.empty() && !right.empty() && left.back() == right[right.size() > 1 ? right.size() - 2 : 0],
         "the inner sizes of its operands differ");
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - (shape.size() > 1 ? 2 : 1));
  };
  Shape shape = broadcast(batch_of(left), batch_of(right));
  if (left.size() > 1) shape.push_back(left[left.size() - 2]);
  if (right.size() > 1) shape.push_back(right.back());
  context.yield(shape);
}

void expect_equal(const Extent& one, const Extent& other, const Graph& graph) {
  if (const auto first = one.as_size(), second = other.as_size(); first && second)
    expect_same_size(*first, *second, graph.ranges);
  expect(one == other, "the sizes of its operands differ");
}

RangedShape gemm_ranges(const NodeContext& context) {
  const auto swapped = [&](std::size_t input, const char* attribute) {
    return permuted(context.input(input).sizes(),
                    context.node().integer(attribute, 0) != 0 ? Shape{1, 0} : Shape{});
  };
  const RangedShape left = swapped(0, "transA");
  const RangedShape right = swapped(1, "transB");
  expect_equal(left[1], right[0], context.graph());
  RangedShape sizes = {left[0], right[1]};
  const RangedShape added = context.node().has_input(2) ? context.input(2).sizes() : RangedShape();
  for (std::size_t back = 1; back <= std::min<std::size_t>(added.size(), 2); ++back) {
    if (added[added.size() - back] != 1)
      expect_equal(added[added.size() - back], sizes[2 - back], context.graph());
  }
  return sizes;
}

RangedShape matmul_ranges(const NodeContext& context) {
  const RangedShape left = context.input(0).sizes();
  const RangedShape right = context.input(1).sizes();
  expect_equal(left.back(), right[right.size() > 1 ? right.size() - 2 : 0], context.graph());
  RangedShape sizes;
  for (std::size_t back = std::max(left.size(), right.size()); back > 2; --back) {
    const auto size_in = [&](const RangedShape& all) {
      return back <= all.size() ? all[all.size() - back] : 1;
    };
    if (size_in(left) != 1 && size_in(right) != 1)
      expect_equal(size_in(left), size_in(right), context.graph());
    sizes.push_back(size_in(size_in(left) != 1 ? left : right));
  }
  if (left.size() > 1) sizes.push_back(left[left.size() - 2]);
  if (right.size() > 1) sizes.push_back(right.back());
  return sizes;
}

/// For operators that are made of a pattern whose own nodes had their ranges inferred.
RangedShape first_input_ranges(const NodeContext& context) { return context.input(0).sizes(); }

/// For the products that are no layers: of constants, of integers, and outer products.
/// From opset 29 on, its first operand may have any rank.
void expand_gemm(Expansion& e) {
  const std::size_t rank = e.shape(0).size();
  if (rank == 2) return;
  const Node& node = e.node();
  const Name left = node.integer("transA", 0) != 0 && rank > 1 ? e.transpose(e.in(0)) : e.in(0);
  const Name right = node.integer("transB", 0) != 0 ? e.transpose(e.in(1)) : e.in(1);
  const Name result = e.scaled(e.op("MatMul", {left, right}), node.number("alpha", 1));
  const double beta = node.number("beta", 1);
  e.give(e.add(result, node.has_input(2) && beta != 0 ? e.scaled(e.in(2), beta) : ""));
}

/// Unrolled, so that a thread loads its scores as vectors.
void lower_soft_argmax(lowering::Lowering& lowering) {
  using namespace lowering;
  const Value scores = lowering.value(0);
  const auto element = [scores, bins = lowering.value(1).elements()](Index place) {
    std::vector<Expr> row;
    for (std::size_t bin = 0; bin < bins.size(); ++bin) {
      place[1] = bin;
      row.push_back(scores.at(place));
    }
    Expr most = row.front();
    for (const Expr& score : row) most = max(most, score);
    Expr total = 0.0;
    Expr sum = 0.0;
    for (std::size_t bin = 0; bin < bins.size(); ++bin) {
      const Expr weight = exp(row[bin] - most);
      total = total + weight;
      sum = sum + weight * bins[bin];
    }
    return sum / total;
  };
  lowering.give(Value::computed(lowering.output_dtype(), lowering.output_shape(), element,
                                (scores.cost + 4) * scores.shape()[1]));
}

void lower_matmul(lowering::Lowering& lowering) {
  using namespace lowering;
  constexpr std::int64_t kMostProducts = std::int64_t{1} << 30;
  Value left = lowering.value(0);
  Value right = lowering.value(1);
  const std::int64_t k = left.shape().back();
  expect(k == 1 || saturating_multiply(product(lowering.output_shape()), k) <= kMostProducts,
         "it is too large for the types that are not tuned; for doubles, give --dtype f32");
  if (left.shape().size() == 1) left = left.reshaped({1, k});
  if (right.shape().size() == 1) right = right.reshaped({k, 1});
  const Shape batch = broadcast({left.shape().begin(), left.shape().end() - 2},
                                {right.shape().begin(), right.shape().end() - 2});
  const auto stacked = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const std::int64_t m = left.shape()[left.shape().size() - 2];
  const std::int64_t n = right.shape().back();
  const Value first = lowering.open_value(0);
  const auto element = [k, length = first.size(first.shape().size() - 1),
                        a = left.broadcast_to(stacked(m, k)),
                        b = right.broadcast_to(stacked(k, n))](const Index& place) {
    return loop(length, k, cast(0, expr::arithmetic_type(a.dtype)), [&](const Expr& i, const Expr& sum) {
      Index in_a = place;
      Index in_b = place;
      in_a.back() = in_b[place.size() - 2] = i;
      return sum + a.at(in_a) * b.at(in_b);
    });
  };
  lowering.give(Value::computed(left.dtype, stacked(m, n), element, saturating_multiply(lowering.cost(), k)));
}

void non_max_suppression(NodeContext& context) {
  const Shape& scores = context.shape(1);
  expect(scores.size() == 3 && context.shape(0) == Shape{scores[0], scores[2], 4},
         "its boxes do not suit its scores");
  std::int64_t most = context.node().has_input(2) ? scores[2] : 0;
  if (most > 0 && context.input(2).values)
    most = std::clamp<std::int64_t>(context.integers(2).at(0), 0, most);
  context.yield({product({scores[0], scores[1], most}), 3}, kInt64);
  context.outputs().front().bounded = true;
}

}  // namespace

void add_layers(Registry& registry) {
  registry.add({
      {"Conv", for_each_image({.infer = conv, .tuned = true, .expand = expand_convolution})},
      {"ConvTranspose",
       for_each_image({.infer = conv_transpose, .tuned = true, .expand = expand_convolution})},
      {"Gemm", {.infer = gemm, .tuned = true, .expand = expand_gemm, .ranges = gemm_ranges}},
      {"MatMul", {.infer = matmul, .lower = lower_matmul, .tuned = true, .ranges = matmul_ranges}},
      {"NonMaxSuppression", {.infer = non_max_suppression, .parameters = ~0b11U, .tuned = true}},
      {std::string(kAttentionOp), {.infer = same_shape, .tuned = true, .ranges = first_input_ranges}},
      {std::string(kSoftArgmaxOp),
       {.infer = same_shape, .lower = lower_soft_argmax, .ranges = first_input_ranges}},
      {"Hardmax", {same_shape}},
  });
}

}  // namespace kernfit::ops
