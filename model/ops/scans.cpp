// The operators whose outputs depend on all elements before them: CumSum, and the stream compactions.

#include "core/arithmetic.h"
#include "model/ops/reduce.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// A thread adds up at most this many elements, and the blocks before its own are summed first.
constexpr std::int64_t kScanBlock = 64;

/// For each element of [rows, columns], the sum of those before it in its row, and itself if `inclusive`.
Value prefix_sums(Network& network, const Value& matrix, bool inclusive) {
  const DType type = expr::arithmetic_type(matrix.dtype);
  const std::int64_t rows = matrix.shape()[0];
  const auto sum_from = [matrix, type](const Expr& row, const Expr& first, const Expr& count) {
    return loop(count, kScanBlock, cast(0, type),
                [&](const Expr& i, const Expr& sum) { return sum + matrix.at({row, first + i}); });
  };
  const std::int64_t columns = matrix.shape()[1];
  Value earlier = Value::filled(type, {rows, 1}, 0);
  if (columns > kScanBlock) {
    const auto total = [=](const Index& place) {
      return sum_from(place[0], place[1] * kScanBlock, min(kScanBlock, columns - place[1] * kScanBlock));
    };
    earlier = prefix_sums(
        network, network.compute(Value::computed(type, {rows, ceil_div(columns, kScanBlock)}, total)), false);
  }
  const auto element = [=](const Index& place) {
    const Expr block = place[1] / kScanBlock;
    return earlier.at({place[0], block}) +
           sum_from(place[0], block * kScanBlock, place[1] % kScanBlock + (inclusive ? 1 : 0));
  };
  return network.compute(Value::computed(matrix.dtype, matrix.shape(), element), type);
}

Value reversed(const Value& matrix) {
  Strided view = matrix.view;
  view.offset += (view.shape[1] - 1) * view.strides[1];
  view.strides[1] *= -1;
  return matrix.viewed(view);
}

void lower_cumulative_sum(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const std::size_t along = axis_in(lowering.integers(1).at(0), input.shape().size());
  const Matrix rows(input, [&](std::size_t axis) { return axis == along; });
  // It is read many times, and must be zero past its extents.
  const Value matrix = lowering.network().compute(rows.value(), expr::arithmetic_type(input.dtype)).with({});
  const bool backwards = lowering.node().integer("reverse", 0) != 0;
  const Value sums = prefix_sums(lowering.network(), backwards ? reversed(matrix) : matrix,
                                 lowering.node().integer("exclusive", 0) == 0);
  lowering.give(rows.restore(backwards ? reversed(sums) : sums));
}

void non_zero_shape(NodeContext& context) {
  const Shape& shape = context.shape(0);
  const Tensor& input = context.input(0);
  if (!input.constant || !input.values) {
    context.yield({std::ssize(shape), product(shape)}, kInt64);
    context.outputs().front().bounded = true;
    return;
  }
  Shape places;
  const Shape strides = Strided::dense(shape).strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (std::int64_t i = 0; i < product(shape); ++i) {
      if (input.values->at(i) != 0) places.push_back(i / strides[axis] % shape[axis]);
    }
  }
  context.outputs().front() = int64_constant(
      {std::ssize(shape), std::ssize(places) / std::max<std::int64_t>(std::ssize(shape), 1)}, places);
}

/// The number of the value's elements that are not 0, and then their row-major positions.
Value compacted(Network& network, const Value& input) {
  const std::int64_t elements = product(input.shape());
  const std::int64_t tile = elements <= Network::Pattern::kWidestTile
                                ? round_up(elements, elements > 512 ? 512 : 32)
                                : Network::Pattern::kWidestTile;
  const auto holds = [input](const Expr& position) {
    return cast(flat_element(input, position), DType::Bool);
  };
  const auto in_tile = [=](const Index& place) {
    const Expr position = place[0] * tile + place[1];
    return if_else(position < elements, cast(holds(position), DType::I32), 0);
  };
  const Expr tile_count =
      elements <= tile
          ? cast(0, DType::I32)
          : reduced(network, Value::computed(DType::I32, {ceil_div(elements, tile), tile}, in_tile), kSum)
                .at({element_variable(), 0});
  Value result = network.add_storage(Network::Storage::Kind::Activation, DType::I32, {1 + elements});
  network.add_job({Network::Pattern::Kind::Compact, elements, tile}, result.storage,
                  {{"compute", holds(element_variable())}, {"tile_count", tile_count}});
  return result;
}

void lower_non_zero(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  expect(!input.shape().empty(), "its input is a scalar");
  if (product(input.shape()) == 0) {
    lowering.give(Value::filled(DType::I64, lowering.output_shape(), 0));
    return;
  }
  const Value positions = compacted(lowering.network(), input);
  const Expr count = lowering.network().count_in(positions.storage, product(input.shape()));
  const auto element = [=, shape = input.shape()](const Index& place) {
    const Expr position = if_else(place[1] < count, positions.at({place[1] + 1}), 0);
    return Value::listed(DType::I32, {std::ssize(shape)}, place_of(position, shape)).at({place[0]});
  };
  lowering.give(Value::computed(DType::I64, lowering.output_shape(), element, 3).with({{1, count}}));
}

void compress(Expansion& e) {
  const Name data =
      e.node().find("axis") != nullptr ? e.in(0) : e.op("Reshape", {e.in(0)}, {{"shape", {{-1}}}});
  const std::int64_t axis = e.node().integer("axis", 0);
  const Shape shape = e.shape_of(data);
  expect(e.shape(1).size() == 1, "its condition must have one axis");
  const Name places = e.op("NonZero", {e.slice(e.in(1), 0, 0, shape[axis_in(axis, shape.size())])});
  e.give(e.op("Gather", {data, e.op("Squeeze", {places}, {{"axes", {{0}}}})},
              {{"axis", integers_attribute({axis})}}));
}

}  // namespace

void add_scans(Registry& registry) {
  registry.add({{"CumSum", {same_shape, lower_cumulative_sum, kAllButFirst}},
                {"NonZero", {non_zero_shape, lower_non_zero}},
                {"Compress", {.expand = compress}}});
}

}  // namespace kernfit::ops
