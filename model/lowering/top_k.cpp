// Top-K as a tournament: each round ranks the candidates within groups by counting, and keeps the best K of
// each.

#include <numeric>

#include "core/arithmetic.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

/// Both are [rows, candidates]. Of equal values the earlier candidate is the earlier element, and the gaps,
/// whose index is -1, come last.
struct Candidates {
  Value values;
  Value indices;
};

/// For each group and each rank below `k`, the candidate's place in its row; -1 if the group has too few.
Value winners_of(Network& network, const Candidates& candidates, std::int64_t group, std::int64_t k,
                 bool largest) {
  const std::int64_t rows = candidates.values.shape()[0];
  const std::int64_t count = candidates.values.shape()[1];
  const auto rank_of = [=](Code& code, const Index& place) {
    const std::string mine = candidates.values.at(code, place);
    const std::string rank =
        code.variable("long long", fmt::format("{} < 0 ? {} : 0", candidates.indices.at(code, place), group));
    const std::string other = code.index("{} / {} * {} + {}", place[1], group, group, code.open_loop(group));
    const Index rival = {place[0], code.index("kf::min({}, {})", other, count - 1)};
    const std::string index = candidates.indices.at(code, rival);
    code.statement("{} += {} < {} && {} >= 0 && kf::ranks_before({}, {}, {}, {}, {});", rank, other, count,
                   index, candidates.values.at(code, rival), other, mine, place[1], largest);
    code.close();
    return code.let(DType::I32, "{}", rank);
  };
  const Value ranks = network.compute(Value::computed(DType::I32, {rows, count}, rank_of));
  const auto holder_of = [=](Code& code, const Index& place) {
    std::string holder = code.variable("long long", "-1");
    const std::string other =
        code.index("kf::min({} / {} * {} + {}, {})", place[1], k, group, code.open_loop(group), count - 1);
    code.statement("if ({} == {} % {}) {} = {};", ranks.at(code, {place[0], other}), place[1], k, holder,
                   other);
    code.close();
    return holder;
  };
  return network.compute(Value::computed(DType::I32, {rows, ceil_div(count, group) * k}, holder_of));
}

Value picked(Network& network, const Value& from, const Value& places, double gap) {
  const auto element = [=](Code& code, const Index& place) {
    const std::string chosen = places.at(code, place);
    return code.let(from.dtype, "{} < 0 ? {} : {}", chosen, literal(from.dtype, gap),
                    from.at(code, {place[0], code.index("kf::max({}, 0)", chosen)}));
  };
  return network.compute(Value::computed(from.dtype, places.shape(), element));
}

}  // namespace

void lower_top_k(Lowering& lowering) {
  Network& network = lowering.network();
  const Value input = lowering.value(0);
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
  Shape order(input.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[along], order.back());
  const Shape matrix = {product(input.shape()) / count, count};
  Candidates candidates{network.dense(input.permuted(order).reshaped(matrix), input.dtype),
                        Value::computed(DType::I64, matrix, [](Code& code, const Index& place) {
                          return code.let(DType::I64, "{}", place[1]);
                        })};
  do {
    const std::int64_t group = std::min(std::max<std::int64_t>(4 * k, 256), candidates.values.shape()[1]);
    const Value places =
        winners_of(network, candidates, group, k, lowering.node().integer("largest", 1) != 0);
    candidates = {picked(network, candidates.values, places, 0),
                  picked(network, candidates.indices, places, -1)};
  } while (candidates.values.shape()[1] > k);
  const Shape shape = Strided::dense(lowering.output_shape()).permuted(order).shape;
  lowering.give(candidates.values.reshaped(shape).permuted(order));
  lowering.give(candidates.indices.reshaped(shape).permuted(order), 1);
}

}  // namespace kernfit::lowering
