// The operators that find each element of their output at a computed place in an input.

#include <algorithm>

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;
using Count = Value::Count;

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
Expr element_of_parts(std::span<const Value> parts, std::span<const std::int64_t> starts, std::size_t axis,
                      Index place) {
  if (parts.size() == 1) {
    place[axis] = place[axis] - starts[0];
    return parts[0].at(place);
  }
  const std::size_t half = parts.size() / 2;
  return if_else(place[axis] < starts[half], element_of_parts(parts.first(half), starts, axis, place),
                 element_of_parts(parts.subspan(half), starts.subspan(half), axis, place));
}

void lower_concat(Lowering& lowering) {
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), lowering.output_shape().size());
  std::vector<Value> parts;
  Shape starts = {0};
  std::optional<Count> count;
  for (std::size_t i = 0; i < lowering.node().inputs.size(); ++i) {
    parts.push_back(lowering.open_value(i));
    starts.push_back(starts.back() + parts.back().shape()[axis]);
    const std::optional<Count> open = parts.back().count;
    if (!open) continue;
    expect(open->axis != axis && count.value_or(*open).storage == open->storage,
           "it joins tensors whose sizes depend on the data");
    count = open;
  }
  lowering.give(std::bind_front(element_of_parts, parts, starts, axis), count);
}

/// An index that counts from the end if it is negative. One that is out of range reads the nearest element.
Expr within(const Expr& index, std::int64_t size) {
  return cast(clamp(select(index < 0, index + size, index), 0, size - 1), DType::I32);
}

void gather_shape(NodeContext& context) {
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
  if (context.input(1).constant && context.input(1).values) {
    const std::int64_t size = from[static_cast<std::size_t>(axis)];
    for (const std::int64_t index : context.integers(1))
      expect(index >= -size && index < size, "an index is out of range");
  }
  context.yield(shape);
}

void lower_gather(Lowering& lowering) {
  if (lowering.graph().tensor(lowering.node().outputs[0]).selection) {
    lower_view(lowering);
    return;
  }
  const Value data = lowering.open_value(0);
  const Value indices = lowering.open_value(1);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), data.shape().size());
  const std::size_t rank = indices.shape().size();
  expect(!data.count || (data.count->axis != axis && !indices.count),
         "it gathers along an axis whose size depends on the data");
  std::optional<Count> count = data.count ? data.count : indices.count;
  if (count && (indices.count || count->axis > axis)) count->axis += indices.count ? axis : rank - 1;
  const auto element = [=](Index place) {
    const auto first = place.begin() + static_cast<std::ptrdiff_t>(axis);
    const auto end = first + static_cast<std::ptrdiff_t>(rank);
    const Expr chosen = within(indices.at(Index(first, end)), data.shape()[axis]);
    place.insert(place.erase(first, end), chosen);
    return data.at(place);
  };
  lowering.give(element, count);
}

void lower_gather_elements(Lowering& lowering) {
  const Value data = lowering.value(0);
  const Value indices = lowering.open_value(1);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), data.shape().size());
  Shape reach = indices.shape();
  reach.at(axis) = 0;
  expect(std::ranges::equal(reach, data.shape(), std::less_equal()), "its indices do not suit its data");
  const auto element = [=](Index place) {
    place[axis] = within(indices.at(place), data.shape()[axis]);
    return data.at(place);
  };
  lowering.give(element, indices.count);
}

void gather_nd_shape(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.shape(1);
  expect(!shape.empty(), "its indices are a scalar");
  const std::int64_t indexed = saturating_add(context.node().integer("batch_dims", 0), shape.back());
  expect(indexed >= 0 && indexed <= std::ssize(from), "its indices have too many axes");
  shape.pop_back();
  shape.insert(shape.end(), from.begin() + indexed, from.end());
  context.yield(shape);
}

void lower_gather_nd(Lowering& lowering) {
  const Value data = lowering.value(0);
  const Value indices = lowering.open_value(1);
  const std::ptrdiff_t shared = lowering.node().integer("batch_dims", 0);
  const std::ptrdiff_t leading = std::ssize(indices.shape()) - 1;
  expect(shared >= 0 && shared <= leading &&
             std::equal(indices.shape().begin(), indices.shape().begin() + shared, data.shape().begin()) &&
             (!indices.count || std::cmp_less(indices.count->axis, leading)),
         "its indices do not suit its data");
  const auto element = [=](const Index& place) {
    Index source(place.begin(), place.begin() + shared);
    for (std::int64_t i = 0; i < indices.shape().back(); ++i) {
      Index of_index(place.begin(), place.begin() + leading);
      of_index.emplace_back(i);
      source.push_back(within(indices.at(of_index), data.shape()[source.size()]));
    }
    source.insert(source.end(), place.begin() + leading, place.end());
    return data.at(source);
  };
  lowering.give(element, indices.count);
}

void tile_shape(NodeContext& context) {
  const Shape& from = context.shape(0);
  Shape shape = context.integers(1);
  expect(shape.size() == from.size(), "it needs one repeat for each axis");
  std::ranges::transform(shape, from, shape.begin(), saturating_multiply);
  context.yield(shape);
}

void lower_tile(Lowering& lowering) {
  lowering.give([input = lowering.value(0)](Index place) {
    for (std::size_t axis = 0; axis < place.size(); ++axis) place[axis] = place[axis] % input.shape()[axis];
    return input.at(place);
  });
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

Expr padded_index(const std::string& mode, const Expr& index, std::int64_t size) {
  if (mode == "wrap") return floored_mod(index, size);
  if (mode != "reflect" || size == 1) return clamp(index, 0, size - 1);
  const Expr phase = abs(index) % (2 * size - 2);
  return select(phase < size, phase, 2 * size - 2 - phase);
}

void lower_pad(Lowering& lowering) {
  const Value input = lowering.value(0);
  const Shape pads = lowering.required_operand("pads", 1);
  const std::optional<Shape> axes = lowering.operand("axes", 3);
  const std::string mode = lowering.node().text("mode", "constant");
  expect(mode == "constant" ||
             ((mode == "reflect" || mode == "edge" || mode == "wrap") && product(input.shape()) > 0),
         "its mode is not supported");
  Shape before(input.shape().size());
  for (std::size_t i = 0; i < pads.size() / 2; ++i)
    before.at(axes ? axis_in(axes->at(i), before.size()) : i) = pads[i];
  const Value filling = lowering.node().has_input(2)
                            ? lowering.value(2)
                            : Value::filled(input.dtype, {}, lowering.node().number("value", 0));
  lowering.give([=](Index place) {
    Expr inside = product(input.shape()) > 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const Expr shifted = place[axis] - before[axis];
      place[axis] = padded_index(mode, shifted, input.shape()[axis]);
      inside = inside && equal(place[axis], shifted);
    }
    return select(mode != "constant" || inside, input.at(place), filling.at(Index(filling.shape().size())));
  });
}

}  // namespace

void add_indexing(Registry& registry) {
  registry.add_shape_arithmetic({{"Concat", {concat_shape, lower_concat}},
                                 {"Gather", {gather_shape, lower_gather}},
                                 {"Tile", {tile_shape, lower_tile, kAllButFirst}}});
  registry.add({{"GatherElements",
                 {[](NodeContext& context) { context.yield(context.shape(1)); }, lower_gather_elements}},
                {"GatherND", {gather_nd_shape, lower_gather_nd}},
                {"Pad", {pad_shape, lower_pad, 0b1010}}});
}

}  // namespace kernfit::ops
