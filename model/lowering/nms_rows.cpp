#include <bit>

#include "core/arithmetic.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {

Value nms_rows(Network& network, const Value& selected, const Value& counts, const Shape& shape) {
  const std::int64_t lists = product(counts.shape());
  const auto before = [flat = counts.reshaped({lists}), lists](const Index& place) {
    return loop(lists, cast(0, DType::I32), [&](const Expr& list, const Expr& sum) {
      return sum + select(list < place[0], flat.at({list}), 0);
    });
  };
  const Value starts = network.compute(Value::computed(DType::I32, {lists + 1}, before));
  const auto element = [starts, lists, classes = counts.shape()[1],
                        flat = selected.reshaped({lists, selected.shape()[2]})](const Index& place) {
    // Bisects for the last list that starts at or before this row.
    Expr list = cast(0, DType::I32);
    for (auto step = std::bit_floor(static_cast<std::uint64_t>(lists)); step > 0; step /= 2) {
      const Expr next = min(list + step, lists);
      list = select(starts.at({next}) <= place[0], next, list);
    }
    const Expr box = flat.at({list, place[0] - starts.at({list})});
    return if_else(
        list < lists,
        select(equal(place[1], 0), list / classes, select(equal(place[1], 1), list % classes, box)), 0);
  };
  Value rows = Value::computed(DType::I64, shape, element, 16);
  rows.count = {network.compute(starts.viewed({.offset = lists})).storage, 0};
  return rows;
}

}  // namespace kernfit::lowering
