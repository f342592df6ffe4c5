// Operators that only move or select elements.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "model/graph/node_context.h"

namespace kernfit {
namespace {

Shape counting_to(std::size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void yield_reshaped(NodeContext& context, Shape shape) {
  if (product(shape) != product(context.shape(0))) {
    throw Mismatch(
        fmt::format("{} cannot be reshaped to {}", shape_text(context.shape(0)), shape_text(shape)));
  }
  context.yield_values(std::move(shape), context.input(0).values, context.input(0).type);
  context.outputs().front().reshaped = true;
}

void reshape(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.required_operand("shape", 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && context.node().integer("allowzero", 0) == 0) shape[axis] = from.at(axis);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = product(from) / std::max<std::int64_t>(product(shape), 1);
  }
  yield_reshaped(context, shape);
}

void flatten(NodeContext& context) {
  const std::span<const std::int64_t> shape = context.shape(0);
  const std::int64_t given = context.node().integer("axis", 1);
  const std::size_t axis = given == std::ssize(shape) ? shape.size() : axis_in(given, shape.size());
  yield_reshaped(context, {product(shape.first(axis)), product(shape.subspan(axis))});
}

void squeeze(NodeContext& context) {
  Shape shape = context.shape(0);
  const Shape axes = context.operand("axes", 1).value_or(Shape{});
  for (const std::int64_t axis : axes) shape[axis_in(axis, shape.size())] = -1;
  std::erase(shape, axes.empty() ? 1 : -1);
  yield_reshaped(context, shape);
}

void unsqueeze(NodeContext& context) {
  const Shape axes = context.required_operand("axes", 1);
  Shape shape(context.shape(0).size() + axes.size(), -1);
  for (const std::int64_t axis : axes) shape[axis_in(axis, shape.size())] = 1;
  std::size_t next = 0;
  for (std::int64_t& size : shape) {
    if (size == -1) size = context.shape(0).at(next++);
  }
  yield_reshaped(context, shape);
}

void transpose(NodeContext& context) {
  const Shape& from = context.shape(0);
  const Shape natural = counting_to(from.size());
  const Shape order = context.node().integers("perm", {natural.rbegin(), natural.rend()});
  expect(std::ranges::is_permutation(order, natural), "'perm' is no permutation of the axes");
  Selection selection{Shape(from.size())};
  for (const std::int64_t axis : order) selection.axes.push_back({static_cast<std::size_t>(axis), 1});
  context.yield_selection(Strided::dense(from).permuted(order).shape, selection);
}

void concat(NodeContext& context) {
  Shape shape = context.shape(0);
  const std::size_t axis = axis_in(context.node().integer("axis", 0), shape.size());
  for (std::size_t i = 1; i < context.node().inputs.size(); ++i) {
    Shape other = context.shape(i);
    other.at(axis) = shape[axis] += other.at(axis);
    expect(other == shape, "its inputs differ on another axis than the one that it joins");
  }
  context.yield(shape, [&](Shape place) {
    std::size_t part = 0;
    for (; place[axis] >= context.shape(part)[axis]; ++part) place[axis] -= context.shape(part)[axis];
    return context.at(part, place);
  });
}

void split(NodeContext& context) {
  Shape shape = context.shape(0);
  const std::size_t axis = axis_in(context.node().integer("axis", 0), shape.size());
  const std::int64_t total = shape[axis];
  const std::int64_t parts = std::ssize(context.node().outputs);
  Shape even(context.node().outputs.size(), ceil_div(total, parts));
  even.back() = total - (parts - 1) * even.front();
  const Shape sizes = context.operand("split", 1).value_or(even);
  expect(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}, saturating_add) == total,
         fmt::format("the parts {} do not add up to {}", shape_text(sizes), total));
  Selection selection = Selection::whole(shape.size());
  for (const std::int64_t size : sizes) {
    shape[axis] = size;
    context.yield_selection(shape, selection);
    selection.start[axis] += size;
  }
}

void slice(NodeContext& context) {
  Shape shape = context.shape(0);
  const Shape starts = context.required_operand("starts", 1);
  const Shape ends = context.required_operand("ends", 2);
  const Shape axes = context.operand("axes", 3).value_or(counting_to(starts.size()));
  const Shape steps = context.operand("steps", 4).value_or(Shape(starts.size(), 1));
  Selection selection = Selection::whole(shape.size());
  Shape& first = selection.start;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = axis_in(axes.at(i), shape.size());
    const std::int64_t size = shape[axis];
    const std::int64_t step = selection.axes[axis].step = steps.at(i);
    expect(step != 0, "a step is 0");
    const auto bound = [&](std::int64_t index, std::int64_t least) {
      return std::max(least, std::min(index < 0 ? index + size : index, step > 0 ? size : size - 1));
    };
    first[axis] = bound(starts[i], 0);
    const std::int64_t span = bound(ends.at(i), step > 0 ? 0 : -1) - first[axis];
    shape[axis] =
        size == 0 ? 0 : std::max<std::int64_t>(0, ceil_div(step > 0 ? span : -span, std::abs(step)));
  }
  context.yield_selection(shape, selection);
}

void gather_slices(NodeContext& context) {
  const Shape& from = context.shape(0);
  const Shape& indices = context.shape(1);
  const auto axis = static_cast<std::ptrdiff_t>(axis_in(context.node().integer("axis", 0), from.size()));
  Shape shape = from;
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  if (context.input(1).constant && product(indices) == 1 && context.input(1).values) {
    Selection selection = Selection::whole(from.size());
    selection.axes.insert(selection.axes.erase(selection.axes.begin() + axis), indices.size(),
                          Selection::Axis{});
    const auto along = static_cast<std::size_t>(axis);
    selection.start[along] =
        static_cast<std::int64_t>(axis_in(context.integers(1)[0], static_cast<std::size_t>(from[along])));
    context.yield_selection(shape, selection);
    return;
  }
  context.yield(shape, [&](Shape place) {
    const auto begin = place.begin() + axis;
    const auto end = begin + std::ssize(indices);
    const std::int64_t index = to_integer(context.at(1, {begin, end}));
    place.insert(place.erase(begin, end), index < 0 ? index + from[static_cast<std::size_t>(axis)] : index);
    return context.at(0, place);
  });
}

void gather_nd(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.shape(1);
  expect(!shape.empty(), "its indices are a scalar");
  const std::int64_t indexed = saturating_add(context.node().integer("batch_dims", 0), shape.back());
  expect(indexed >= 0 && indexed <= std::ssize(from), "its indices have too many axes");
  shape.pop_back();
  shape.insert(shape.end(), from.begin() + indexed, from.end());
  context.yield(shape);
}

void expand(NodeContext& context) {
  const Shape& from = context.shape(0);
  const Shape shape = broadcast(from, context.integers(1));
  Selection selection = Selection::whole(from.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) selection.axes[axis].step = from[axis] == 1 ? 0 : 1;
  selection.axes.insert(selection.axes.begin(), shape.size() - from.size(), Selection::Axis{});
  context.yield_selection(shape, selection);
}

void tile(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.integers(1);
  expect(shape.size() == from.size(), "it needs one repeat for each axis");
  std::ranges::transform(shape, from, shape.begin(), saturating_multiply);
  context.yield(shape, [&](Shape place) {
    std::ranges::transform(place, from, place.begin(), std::modulus());
    return context.at(0, place);
  });
}

void pad(NodeContext& context) {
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

void top_k(NodeContext& context) {
  Shape shape = context.shape(0);
  shape[axis_in(context.node().integer("axis", -1), shape.size())] = context.required_operand("k", 1).at(0);
  context.yield(shape);
  context.yield(shape, {}, kInt64);
}

void move_blocks(NodeContext& context) {
  const Shape& from = context.shape(0);
  const std::int64_t block = context.node().integer("blocksize", 0);
  expect(from.size() == 4 && block >= 1 && block <= 1024, "it needs four axes and a block size");
  if (context.node().op == "DepthToSpace") {
    context.yield({from[0], from[1] / (block * block), from[2] * block, from[3] * block});
  } else {
    context.yield({from[0], from[1] * block * block, from[2] / block, from[3] / block});
  }
}

}  // namespace

void add_movement_rules(Rules& rules) {
  rules.insert({
      {"Identity", [](NodeContext& context) { yield_reshaped(context, context.shape(0)); }},
      {"Dropout",
       [](NodeContext& context) {
         const bool may_train = context.node().has_input(2) && context.input(2).values != std::vector{0.0};
         may_train ? context.yield(context.shape(0)) : yield_reshaped(context, context.shape(0));
         context.yield(context.shape(0), {}, kBool);
       }},
      {"Reshape", reshape},
      {"Flatten", flatten},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
      {"Transpose", transpose},
      {"Concat", concat},
      {"Split", split},
      {"Slice", slice},
      {"Gather", gather_slices},
      {"GatherND", gather_nd},
      {"GatherElements", [](NodeContext& context) { context.yield(context.shape(1)); }},
      {"Expand", expand},
      {"Tile", tile},
      {"Pad", pad},
      {"TopK", top_k},
      {"DepthToSpace", move_blocks},
      {"SpaceToDepth", move_blocks},
  });
}

}  // namespace kernfit
