#include <algorithm>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ir/expr_extent.h"
#include "model/graph/node_context.h"
#include "model/lowering/network.h"

namespace kernfit::lowering {
namespace {

constexpr std::int64_t kMostTriedSizes = std::int64_t{1} << 18;

}  // namespace

RangedShape Network::ranged_shape(const Value& value) const {
  RangedShape sizes(value.shape().begin(), value.shape().end());
  for (const auto& [axis, size] : ranges.empty() ? Extents() : value.extents) {
    const std::optional<Extent> extent = expr::extent_of(size, ranges);
    if (extent && extent->at(most_of(ranges)) == value.shape()[axis] && extent->bounds(ranges).first > 0)
      sizes[axis] = *extent;
  }
  return sizes;
}

Value Network::unpacked(const Value& stored, const RangedShape& sizes) const {
  const Extents extents = extents_from(sizes);
  const RangedShape packing = merged_axes(sizes);
  const Shape largest = mapped(sizes, [&](const Extent& size) { return size.at(most_of(ranges)); });
  Value value = stored.viewed(Strided::dense(largest)).with(extents);
  value.formula = nullptr;
  // Its first elements lie as in the largest shape. But nothing may be read past the caller's.
  if (extents.empty() || (packing.size() == 1 && storages[stored.storage].kind == Storage::Kind::Activation))
    return value;
  const auto element = [largest, extents, storage = stored.storage,
                        type = stored.stored](const Index& place) {
    return load(storage, type, position_within(place, largest, extents));
  };
  value.formula = std::make_shared<Value::Formula>(Value::Formula{largest, element, packing});
  return value;
}

bool Network::is_packed(const Value& value, DType stored) const {
  const RangedShape packing = merged_axes(ranged_shape(value));
  if (value.stored != stored || !value.view.is_dense()) return false;
  return value.formula ? value.view.offset == 0 && value.formula->packing == packing : packing.size() == 1;
}

Value Network::packed(const Value& value, DType stored, bool in_slices) {
  if (value.formula && is_packed(value, stored)) return value;
  const bool is_in_place = !value.formula && merged_axes(ranged_shape(value)).size() == 1 &&
                           (is_dense(value, stored) || (in_slices && is_slice(value, stored)));
  if (!is_in_place) return compute_packed(value, stored);
  return (in_slices ? dense_or_slice(value.with({}), stored) : dense(value, stored)).with(value.extents);
}

Mapping Network::packed_mapping(const Value& value, DType stored) const {
  const RangedShape sizes = ranged_shape(value);
  const Extents of_ranges = extents_from(sizes);
  Value by_data = value;
  std::erase_if(by_data.extents, [&](const auto& entry) { return of_ranges.contains(entry.first); });
  const Index place = place_within(element_variable(), value.shape(), of_ranges);
  const Expr element = merged_axes(sizes).size() == 1 ? flat_element(by_data, element_variable())
                                                      : if_else(by_data.has(place), value.at(place), 0);
  return {.code = std::make_shared<const expr::Code>(cast(element, stored)),
          .shape = value.shape(),
          .elements = of_ranges.empty() ? std::nullopt : std::optional(product_of(sizes))};
}

Value Network::compute_packed(const Value& value, DType stored, Storage::Kind kind) {
  if (!has_ranges(value)) return compute(value, stored, kind);
  const RangedShape sizes = ranged_shape(value);
  const Mapping mapping = packed_mapping(value, stored);
  const auto [made, is_new] = computed.try_emplace(
      fmt::format("{} {} {}", to_string(stored), product_of(sizes).text(), key_of(*mapping.code)));
  if (is_new || kind != Storage::Kind::Activation || storages[made->second].kind != kind) {
    made->second = add_storage(kind, stored, value.shape()).storage;
    storages.back().is_exact = true;
    jobs.push_back(job_for(current_name, mapping, {made->second}));
  }
  return unpacked({.dtype = value.dtype, .storage = made->second, .stored = stored}, sizes)
      .with(value.extents);
}

bool Network::require_for_all_sizes(const Expr& condition, std::string_view otherwise) const {
  const expr::Code code(condition);
  if (!code.has_run_sizes() || !code.tensors().empty()) return false;
  std::vector<std::int64_t> sizes = least_of(ranges);
  for (std::int64_t tried = 0; tried < kMostTriedSizes; ++tried) {
    const std::optional<expr::Number> holds = expr::value_at(condition, sizes);
    if (!holds) return false;
    if (holds->integer == 0) {
      std::vector<std::string> named;
      for (const SizeRange& range : ranges)
        named.push_back(fmt::format("{} is {}", printable(range.name), sizes[named.size()]));
      throw Mismatch(fmt::format("where {}, {}", joined(named, " and "), otherwise));
    }
    if (!advance(sizes, ranges)) return true;
  }
  return false;
}

}  // namespace kernfit::lowering
