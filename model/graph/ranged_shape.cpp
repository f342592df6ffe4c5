#include "model/graph/ranged_shape.h"

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "kernels/ir/expr_extent.h"

namespace kernfit {

std::vector<Extent> Tensor::sizes() const {
  auto all = mapped(shape.value_or(Shape{}), [](std::int64_t size) { return Extent(size); });
  for (const auto& [axis, extent] : extents) all[axis] = extent;
  return all;
}

Tensor int64_formulas(const std::vector<Extent>& values, const SizeRanges& ranges) {
  Tensor tensor = int64_constant(
      {std::ssize(values)}, mapped(values, [&](const Extent& value) { return value.at(most_of(ranges)); }));
  tensor.constant = std::ranges::all_of(values, &Extent::is_constant);
  if (!tensor.constant) tensor.formulas = mapped(values, expr::expression_of);
  return tensor;
}

RangedShape merged_axes(const RangedShape& shape) {
  RangedShape merged = {1};
  for (const Extent& size : shape) {
    if (!size.is_constant() && merged.back() != 1) merged.emplace_back(1);
    merged.back() = merged.back() * size;
  }
  return merged;
}

std::optional<RangedShape> regrouped(const RangedShape& shape, const Shape& largest,
                                     const SizeRanges& ranges) {
  RangedShape result(largest.begin(), largest.end());
  std::size_t axis = 0;
  for (const Extent& group : merged_axes(shape)) {
    const std::int64_t elements = group.at(most_of(ranges));
    while (axis < largest.size() && largest[axis] == 1) ++axis;
    const std::size_t first = axis;
    std::int64_t taken = 1;
    while (axis < largest.size() && taken < elements) taken *= largest[axis++];
    if (taken != elements) return std::nullopt;
    if (group.is_constant()) continue;
    const std::optional<Extent> outer = first < axis ? group.over(elements / largest[first]) : std::nullopt;
    if (!outer) return std::nullopt;
    result[first] = *outer;
  }
  return result;
}

void expect_same_size(std::size_t first, std::size_t second, const SizeRanges& ranges) {
  if (first != second && ranges[first].least == ranges[second].least &&
      ranges[first].most == ranges[second].most)
    throw SameSize{first, second};
}

RangedShape permuted(const RangedShape& shape, const Shape& order) {
  return order.empty()
             ? shape
             : mapped(order, [&](std::int64_t axis) { return shape.at(static_cast<std::size_t>(axis)); });
}

}  // namespace kernfit
