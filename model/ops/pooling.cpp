// Pooling. It is lowered here where it is no tuned layer: over three or more axes, on integers, or with
// indices.

#include <numeric>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "model/graph/window.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

void pool_shape(NodeContext& context) {
  const Node& node = context.node();
  const Shape& input = context.shape(0);
  const auto window = window_of(node, input, node.integers("kernel_shape"));

  Shape shape = {input[0], input[1]};
  for (const WindowAxis& axis : window) shape.push_back(axis.positions(rounds_up(node)));
  context.yield(shape);
  context.yield(shape, kInt64);
}

void global_pool_shape(NodeContext& context) {
  const Shape& input = context.shape(0);
  Shape shape = {input.at(0), input.at(1)};
  shape.resize(input.size(), 1);
  context.yield(shape);
}

struct Pooling {
  Value input;
  std::vector<WindowAxis> window;
  bool count_pad = false;
  /// What an index counts along each axis.
  Shape index_strides;

  struct Tap {
    Index place;
    Expr inside = true;
    Expr within_padding = true;
  };

  Expr over_window(const Index& place, const Expr& initial,
                   const std::function<Expr(const Tap&, const Expr&)>& add) const {
    const Shape kernel = mapped(window, &WindowAxis::kernel);
    return loop(product(kernel), initial, [&](const Expr& i, const Expr& accumulator) {
      const Index offsets = place_of(i, kernel);
      Tap tap{place};
      for (std::size_t axis = 0; const WindowAxis& side : window) {
        Expr& at = tap.place[axis + 2];
        at = at * side.stride + offsets[axis++] * side.dilation - side.pad_before;
        tap.inside = tap.inside && at >= 0 && at < side.size;
        tap.within_padding = tap.within_padding && at < side.size + side.pad_after;
      }
      return add(tap, accumulator);
    });
  }

  [[nodiscard]] Expr average(const Index& place) const {
    const Expr sum = over_window(place, cast(0, expr::arithmetic_type(input.dtype)),
                                 [&](const Tap& tap, const Expr& before) {
                                   return if_else(tap.inside, before + input.at(tap.place), before);
                                 });
    return sum / max(over_window(place, cast(0, DType::I32),
                                 [&](const Tap& tap, const Expr& count) {
                                   return count + (count_pad ? tap.within_padding : tap.inside);
                                 }),
                     1);
  }

  [[nodiscard]] Expr maximum(const Index& place) const {
    return over_window(place, expr::lowest(expr::arithmetic_type(input.dtype)),
                       [&](const Tap& tap, const Expr& most) {
                         return if_else(tap.inside, max(most, input.at(tap.place)), most);
                       });
  }

  /// Of the first tap that holds the maximum.
  [[nodiscard]] Expr index(const Value& maxima, const Index& place) const {
    return over_window(place, cast(-1, DType::I64), [&](const Tap& tap, const Expr& found) {
      const Expr value = input.at(tap.place);
      return if_else(tap.inside && found < 0,
                     select(equal(value, maxima.at(place)) || is_nan(value),
                            position_of(tap.place, index_strides), found),
                     found);
    });
  }
};

void lower_pool(Lowering& lowering) {
  const Node& node = lowering.node();
  const Value input = lowering.open_value(0);
  expect(input.extents.empty() || (input.extents.rbegin()->first == 0 && !lowering.has_output(1)),
         "the size of its input depends on the data");
  const Shape& shape = input.shape();
  expect(shape.size() >= 3, "its input has no spatial axis");
  const Shape kernel =
      node.op.starts_with("Global") ? Shape(shape.begin() + 2, shape.end()) : node.integers("kernel_shape");
  Pooling pooling{input, window_of(node, shape, kernel), node.integer("count_include_pad", 0) != 0,
                  Strided::dense(shape).strides};
  if (node.integer("storage_order", 0) != 0)
    std::exclusive_scan(shape.begin() + 2, shape.end(), pooling.index_strides.begin() + 2, std::int64_t{1},
                        std::multiplies());
  Network& network = lowering.network();
  // An index is found by comparing taps with the stored maximum, so both must be rounded alike.
  if (lowering.has_output(1)) pooling.input = network.dense(input, input.dtype);
  const auto element = node.op.ends_with("AveragePool") ? &Pooling::average : &Pooling::maximum;
  const Value result =
      network.compute(Value::computed(input.dtype, lowering.output_shape(), std::bind_front(element, pooling))
                          .with(input.extents));
  lowering.give(result);
  if (!lowering.has_output(1)) return;
  lowering.give(network.compute(Value::computed(DType::I64, result.shape(),
                                                std::bind_front(&Pooling::index, pooling, result))),
                1);
}

}  // namespace

void add_pooling(Registry& registry) {
  registry.add({{"MaxPool", {pool_shape, lower_pool}},
                {"AveragePool", {pool_shape, lower_pool}},
                {"GlobalMaxPool", {global_pool_shape, lower_pool}},
                {"GlobalAveragePool", {global_pool_shape, lower_pool}},
                {"LpPool", {pool_shape}},
                {"GlobalLpPool", {global_pool_shape}}});
}

}  // namespace kernfit::ops
