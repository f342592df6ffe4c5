// Sizes that depend on the data. Each is an expression over counts that kernels leave in memory. What the
// model assumes of one is proved by trying every count where that is feasible, and checked on each run
// otherwise.

#include <algorithm>

#include "kernels/ir/expr_extent.h"
#include "model/graph/node_context.h"
#include "model/lowering/network.h"

namespace kernfit::lowering {
namespace {

constexpr std::int64_t kMostTriedCounts = std::int64_t{1} << 17;
/// A longer extent is stored, since every thread of every kernel that reads it computes it.
constexpr std::int64_t kLargestCost = 32;
/// Each guard may add inputs to its kernel.
constexpr std::size_t kGuardsAJob = 16;

/// The code's value for each count from 0 on, if it reads one count and nothing else. Otherwise empty.
const std::vector<double>& table_of(const expr::Code& code, Network& network) {
  const std::int64_t capacity =
      code.tensors().size() == 1 ? network.storages[code.tensors()[0]].capacity.value_or(-1) : -1;
  const auto [entry, is_new] = network.tables.try_emplace(fmt::format("{} {}", capacity, code.cuda()));
  std::vector<double>& table = entry->second;
  try {
    for (std::int64_t count = 0; is_new && capacity <= kMostTriedCounts && count <= capacity; ++count) {
      HostTensor given{DType::I32};
      given.append(static_cast<double>(count));
      table.push_back(code.evaluate({}, {&given}).at(0));
    }
  } catch (const std::out_of_range&) {
    // It reads what follows the count.
    table.clear();
  }
  return table;
}

}  // namespace

Expr Network::count_in(StorageId storage, std::int64_t capacity) {
  storages[storage].capacity = capacity;
  Expr count = expr::load(storage, DType::I32, 0);
  known_extents.try_emplace(key_of(expr::Code(count)), count, capacity);
  return count;
}

bool Network::proves(const Expr& condition) {
  if (condition.is_constant()) return condition->number.integer != 0;
  if (const auto decided =
          ranges.empty() ? std::nullopt : expr::extent_of(cast(condition, DType::Bool), ranges))
    return *decided == 1;
  const std::vector<double>& table = table_of(expr::Code(condition), *this);
  return !table.empty() && std::ranges::count(table, 0) == 0;
}

void Network::require(const Expr& condition, std::string_view otherwise) {
  const Expr holds = !is_reached || condition;
  if (proves(condition) || proves(holds) || require_for_all_sizes(holds, otherwise)) return;
  // Tracing bakes the count of its example into the model, which then fits that count and perhaps 0.
  const std::vector<double>& table = table_of(expr::Code(holds), *this);
  if (holds.is_constant() || (table.size() > 4 && std::ranges::count(table, 1) <= 2))
    throw Mismatch(std::string(otherwise));
  guards.push_back({holds, fmt::format("{}: {}", current_name, otherwise)});
}

void Network::require_equal(const Expr& left, const Expr& right, std::string_view otherwise) {
  if (finds_same_sizes) {
    const auto one = expr::extent_of(left, ranges).value_or(0).as_size();
    const auto other = expr::extent_of(right, ranges).value_or(0).as_size();
    if (one && other) expect_same_size(*one, *other, ranges);
  }
  if (key_of(expr::Code(cast(left, DType::I64))) != key_of(expr::Code(cast(right, DType::I64))))
    require(equal(left, right), otherwise);
}

Extents Network::extents_of(const Index& sizes, const Shape& capacities) {
  expect(sizes.size() == capacities.size(), "its rank depends on the data");
  Extents extents;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::int64_t capacity = capacities[axis];
    const Expr& size = sizes[axis];
    const std::optional<Extent> ranged = ranges.empty() ? std::nullopt : expr::extent_of(size, ranges);
    if (ranged && ranged->bounds(ranges).first >= 0 && ranged->bounds(ranges).second == capacity) {
      if (!ranged->is_constant()) extents[axis] = cast(expr::expression_of(*ranged), DType::I32);
      continue;
    }
    const std::string key = key_of(expr::Code(cast(size, DType::I32)));
    if (const auto known = known_extents.find(key);
        known != known_extents.end() && known->second.second <= capacity) {
      extents[axis] = known->second.first;
      continue;
    }
    if (proves(equal(size, capacity))) continue;
    const Expr fits = size >= 0 && size <= capacity;
    require(fits, fmt::format("a size that depends on the data is not within its capacity of {}", capacity));
    Expr extent = cast(proves(fits) ? size : clamp(size, 0, capacity), DType::I32);
    if (expr::Code(extent).cost() > kLargestCost)
      extent = count_in(compute(Value::listed(DType::I32, {}, {extent})).storage, capacity);
    extents[axis] = extent;
    known_extents.try_emplace(key_of(expr::Code(extent)), extent, capacity);
    // A guard within a branch says nothing of the runs that do not take it.
    if (is_reached.is_constant()) known_extents.insert_or_assign(key, std::pair(extent, capacity));
  }
  return extents;
}

void Network::add_status() {
  current_name = "the check of sizes";
  Expr broken = cast(0, DType::I32);
  for (std::size_t i = guards.size(); i-- > 0;) {
    broken = select(guards[i].holds, broken, cast(i + 1, DType::I32));
    if (i % kGuardsAJob != 0) continue;
    const Value stored = compute(Value::listed(DType::I32, {}, {broken}), DType::I32,
                                 i == 0 ? Storage::Kind::State : Storage::Kind::Activation);
    broken = stored.at({});
    status = stored.storage;
  }
}

}  // namespace kernfit::lowering
