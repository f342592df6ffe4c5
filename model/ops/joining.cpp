// The operators that lay their inputs side by side: Concat, Tile and Pad.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ir/expr_extent.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// Each part adds its inputs to the kernel, whose arguments are limited.
constexpr std::size_t kMostParts = 32;

void concat_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  const std::size_t axis = axis_in(context.node().integer("axis", 0), shape.size());
  for (std::size_t i = 1; i < context.node().inputs.size(); ++i) {
    Shape other = context.shape(i);
    other.at(axis) = shape[axis] += other.at(axis);
    expect(other == shape, "its inputs differ on another axis than the one that it joins");
  }
  context.yield(shape);
}

/// Finds the part by bisection. `starts` has each one's first index along the axis.
Expr element_of_parts(std::span<const Value> parts, std::span<const Expr> starts, std::size_t axis,
                      Index place) {
  if (parts.size() == 1) {
    place[axis] = place[axis] - starts[0];
    if (!starts[0].is_constant()) place[axis] = min(place[axis], parts[0].shape()[axis] - 1);
    return parts[0].at(place);
  }
  const std::size_t half = parts.size() / 2;
  return if_else(place[axis] < starts[half], element_of_parts(parts.first(half), starts, axis, place),
                 element_of_parts(parts.subspan(half), starts.subspan(half), axis, place));
}

Value joined(Network& network, std::vector<Value> parts, std::size_t axis) {
  while (parts.size() > kMostParts) {
    std::vector<Value> groups;
    for (auto next = parts.begin(); next != parts.end();) {
      const auto end = next + std::min<std::ptrdiff_t>(kMostParts, parts.end() - next);
      groups.push_back(network.compute(joined(network, {std::exchange(next, end), end}, axis)));
    }
    parts = std::move(groups);
  }
  Shape shape = parts[0].shape();
  Index sizes = parts[0].sizes();
  Index starts = {0};
  std::int64_t cost = 1;
  shape[axis] = 0;
  for (const Value& part : parts) {
    starts.push_back(starts.back() + part.size(axis));
    shape[axis] += part.shape()[axis];
    cost += part.cost;
    for (std::size_t other = 0; other < sizes.size(); ++other) {
      if (other != axis && (part.extents.contains(other) || parts[0].extents.contains(other)))
        network.require_equal(part.size(other), sizes[other],
                              "the sizes of its inputs depend on the data, and differ");
    }
  }
  Extents extents = parts[0].extents;
  const auto ranged = network.ranges.empty() ? std::nullopt : expr::extent_of(starts.back(), network.ranges);
  if (ranged && !ranged->is_constant()) {
    extents[axis] = cast(expr::expression_of(*ranged), DType::I32);
  } else if (!starts.back().is_constant()) {
    // They are stored, so that no thread adds them all up.
    std::ranges::reverse(starts);
    const Value stored = network.compute(Value::listed(DType::I32, {std::ssize(starts)}, starts));
    extents[axis] = network.count_in(stored.storage, shape[axis]);
    starts = stored.elements();
    std::ranges::reverse(starts);
    starts[0] = 0;
  }
  return Value::computed(parts[0].dtype, shape, std::bind_front(element_of_parts, parts, starts, axis), cost)
      .with(extents);
}

/// Parts that lie side by side in one storage already.
std::optional<Value> as_one_view(const Network& network, const std::vector<Value>& parts, std::size_t axis) {
  const auto only_has_ranges = [&](const Value& part) {
    RangedShape sizes = network.ranged_shape(part);
    const RangedShape first = network.ranged_shape(parts[0]);
    if (sizes[axis].is_constant()) sizes[axis] = first[axis];
    return first[axis].is_constant() && sizes == first && extents_from(sizes).size() == part.extents.size();
  };
  Value whole = parts[0];
  whole.view.shape[axis] = 0;
  for (const Value& part : parts) {
    if (part.formula || !only_has_ranges(part) || part.storage != whole.storage ||
        part.view.strides != whole.view.strides ||
        part.view.offset != whole.view.offset + whole.view.shape[axis] * whole.view.strides[axis])
      return std::nullopt;
    whole.view.shape[axis] += part.shape()[axis];
  }
  return whole;
}

void lower_concat(Lowering& lowering) {
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), lowering.output_shape().size());
  std::vector<Value> parts(lowering.node().inputs.size());
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = lowering.open_value(i);
  const std::optional<Value> whole =
      parts.size() == 1 ? parts[0] : as_one_view(lowering.network(), parts, axis);
  lowering.give(whole ? *whole : joined(lowering.network(), parts, axis));
}

void tile_shape(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.integers(1);
  expect(shape.size() == from.size(), "it needs one repeat for each axis");
  std::ranges::transform(shape, from, shape.begin(), saturating_multiply);
  context.yield(shape);
}

void lower_tile(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  Index sizes = lowering.open_operand("", 1);
  std::ranges::transform(sizes, input.sizes(), sizes.begin(), std::multiplies());
  const auto element = [input](Index place) {
    for (std::size_t axis = 0; axis < place.size(); ++axis) place[axis] = place[axis] % input.size(axis);
    return input.at(place);
  };
  lowering.give(element, lowering.is_open() ? lowering.extents_of(sizes) : Extents{});
}

void pad_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  const Shape pads = context.required_operand("pads", 1);
  const Shape axes = context.operand("axes", 3).value_or(counting_to(shape.size()));
  expect(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    std::int64_t& size = shape[axis_in(axes[i], shape.size())];
    size = saturating_add(size, saturating_add(pads[i], pads[i + axes.size()]));
  }
  context.yield(shape);
}

Expr padded_index(const std::string& mode, const Expr& index, const Expr& size) {
  if (mode == "wrap") return floored_mod(index, size);
  if (mode != "reflect") return max(min(index, size - 1), 0);
  const Expr phase = abs(index) % max(2 * size - 2, 1);
  return max(select(phase < size, phase, 2 * size - 2 - phase), 0);
}

void lower_pad(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  const Index pads = lowering.open_operand("pads", 1);
  const Shape axes = lowering.operand("axes", 3).value_or(counting_to(input.shape().size()));
  const std::string mode = lowering.node().text("mode", "constant");
  expect(mode == "constant" ||
             ((mode == "reflect" || mode == "edge" || mode == "wrap") && product(input.shape()) > 0),
         "its mode is not supported");
  Index before(input.shape().size());
  Index sizes = input.sizes();
  // Negative pads crop first, and the others repeat what is left.
  Index cropped = before;
  Index kept = sizes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axis_in(axes[i], before.size());
    before[axis] = pads.at(i).is_constant() ? pads[i] : cast(pads[i], DType::I32);
    sizes[axis] = sizes[axis] + pads[i] + pads.at(i + axes.size());
    if (mode == "constant") continue;
    cropped[axis] = max(0 - before[axis], 0);
    kept[axis] = max(kept[axis] - cropped[axis] + min(cast(pads[i + axes.size()], DType::I32), 0), 1);
  }
  const Expr filling = lowering.node().has_input(2) ? lowering.value(2).elements().at(0)
                                                    : cast(lowering.node().number("value", 0), input.dtype);
  const auto element = [=](Index place) {
    Expr inside = product(input.shape()) > 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const Expr shifted = place[axis] - before[axis];
      place[axis] = cropped[axis] + padded_index(mode, shifted - cropped[axis], kept[axis]);
      inside = inside && shifted >= 0 && shifted < input.size(axis);
    }
    return if_else(mode != "constant" || inside, input.at(place), filling);
  };
  lowering.give(element, lowering.is_open() ? lowering.extents_of(sizes) : Extents{});
}

}  // namespace

void add_joining(Registry& registry) {
  registry.add_shape_arithmetic({{"Concat", {concat_shape, lower_concat}},
                                 {"Tile", with_open_parameters({tile_shape, lower_tile, kAllButFirst})}});
  registry.add(
      {{"Pad", {.infer = pad_shape, .lower = lower_pad, .parameters = 0b1010, .open_parameters = 0b10}}});
}

}  // namespace kernfit::ops
