// Top-K. A routine selects and sorts in shared memory where K and the type allow that. Otherwise it is a
// tournament: each round ranks the candidates within groups by counting, and keeps the best K of each.

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// Both are [rows, candidates]. Of equal values the earlier candidate is the earlier element, and the gaps,
/// whose index is -1, come last.
struct Candidates {
  Value values;
  Value indices;
  /// None from this place on is an element.
  Expr end;
};

/// A NaN ranks above every number, and no two places tie.
Expr ranks_before(const Expr& left, const Expr& left_place, const Expr& right, const Expr& right_place,
                  bool largest) {
  const Expr above = left > right || (is_nan(left) && !is_nan(right));
  const Expr below = left < right || (!is_nan(left) && is_nan(right));
  return select(above || below, largest ? above : below, left_place < right_place);
}

/// For each group and each rank below `k`, the candidate's place in its row; -1 if the group has too few.
Value winners_of(Network& network, const Candidates& candidates, std::int64_t group, std::int64_t k,
                 bool largest) {
  const std::int64_t rows = candidates.values.shape()[0];
  const std::int64_t count = candidates.values.shape()[1];
  const auto rank_of = [=](const Index& place) {
    const Expr mine = candidates.values.at(place);
    const Expr is_gap = candidates.indices.at(place) < 0;
    return loop(select(is_gap, 0, min(group, candidates.end)), group,
                cast(select(is_gap, group, 0), DType::I32), [&](const Expr& i, const Expr& rank) {
                  const Expr other = place[1] / group * group + i;
                  const Index rival = {place[0], min(other, count - 1)};
                  return rank + (other < count && candidates.indices.at(rival) >= 0 &&
                                 ranks_before(candidates.values.at(rival), other, mine, place[1], largest));
                });
  };
  const Value ranks = network.compute(Value::computed(DType::I32, {rows, count}, rank_of));
  const auto holder_of = [=](const Index& place) {
    return loop(select(place[1] % k < candidates.end, min(group, candidates.end), 0), group,
                cast(-1, DType::I32), [&](const Expr& i, const Expr& holder) {
                  const Expr other = min(place[1] / k * group + i, count - 1);
                  return select(equal(ranks.at({place[0], other}), place[1] % k), other, holder);
                });
  };
  return network.compute(Value::computed(DType::I32, {rows, ceil_div(count, group) * k}, holder_of));
}

Value picked(Network& network, const Value& from, const Value& places, int gap) {
  const auto element = [=](const Index& place) {
    const Expr chosen = places.at(place);
    return select(chosen < 0, gap, from.at({place[0], max(chosen, 0)}));
  };
  return network.compute(Value::computed(from.dtype, places.shape(), element));
}

Value by_tournament(Network& network, const Value& matrix, std::int64_t k, bool largest) {
  const auto index = [end = matrix.size(1)](const Index& place) {
    return select(place[1] < end, place[1], -1);
  };
  Candidates candidates{matrix.with({}), Value::computed(DType::I32, matrix.shape(), index), matrix.size(1)};
  do {
    const std::int64_t group = std::min(std::max<std::int64_t>(4 * k, 256), candidates.values.shape()[1]);
    const Value places = winners_of(network, candidates, group, k, largest);
    candidates = {picked(network, candidates.values, places, 0),
                  picked(network, candidates.indices, places, -1), places.shape()[1]};
  } while (candidates.values.shape()[1] > k);
  return candidates.indices;
}

Value by_routine(Network& network, const Value& matrix, std::int64_t k, bool largest) {
  Value places = network.add_storage(Network::Storage::Kind::Activation, DType::I32, {matrix.shape()[0], k});
  const DType ranked =
      expr::is_real(matrix.dtype) ? DType::F32 : (matrix.dtype == DType::U32 ? DType::U32 : DType::I32);
  network.add_job({Network::Pattern::Kind::TopK, product(matrix.shape()), matrix.shape()[1], k, largest},
                  places.storage,
                  {{"compute", cast(flat_element(matrix.with({}), element_variable()), ranked)},
                   {"live", cast(matrix.size(1), DType::I32)}});
  return places;
}

void top_k_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  shape[axis_in(context.node().integer("axis", -1), shape.size())] = context.required_operand("k", 1).at(0);
  context.yield(shape);
  context.yield(shape, kInt64);
}

void lower_top_k(Lowering& lowering) {
  Network& network = lowering.network();
  const Value input = lowering.open_value(0);
  const std::size_t along = axis_in(lowering.node().integer("axis", -1), input.shape().size());
  const std::int64_t count = input.shape()[along];
  const std::int64_t k = lowering.output_shape()[along];
  expect(k <= count, "it asks for more elements than there are");
  if (product(lowering.output_shape()) == 0) {
    for (const std::size_t output : {0U, 1U})
      lowering.give(Value::filled(output == 0 ? input.dtype : DType::I64, lowering.output_shape(), 0),
                    output);
    return;
  }
  Shape order = counting_to(input.shape().size());
  std::swap(order[along], order.back());
  Value matrix = input.permuted(order).reshaped({product(input.shape()) / count, count});
  Index sizes = input.sizes();
  sizes[along] = lowering.open_operand("k", 1).at(0);
  if (input.extents.contains(along)) matrix.extents[1] = input.size(along);
  network.require(sizes[along] <= input.size(along), "it asks for more elements than there are");
  const bool takes_routine =
      !lowering.is_folded() && k <= Network::Pattern::kMostBest && size_of(input.dtype) <= 4;
  // The routine reads each element only a few times.
  if (!takes_routine) matrix = network.dense(matrix, input.dtype);
  const Value places = (takes_routine ? by_routine : by_tournament)(
      network, matrix, k, lowering.node().integer("largest", 1) != 0);
  const auto chosen = [=](const Index& place) { return matrix.at({place[0], max(places.at(place), 0)}); };
  const Shape shape = Strided::dense(lowering.output_shape()).permuted(order).shape;
  const Extents extents = lowering.extents_of(sizes);
  lowering.give(Value::computed(input.dtype, places.shape(), chosen, matrix.cost + 2)
                    .reshaped(shape)
                    .permuted(order)
                    .with(extents));
  lowering.give(places.as(DType::I64).reshaped(shape).permuted(order).with(extents), 1);
}

}  // namespace

void add_top_k(Registry& registry) {
  registry.add({{"TopK", with_open_parameters({top_k_shape, lower_top_k, kAllButFirst})}});
}

}  // namespace kernfit::ops
