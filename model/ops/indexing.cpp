// The operators that pick elements by index, and those that make or expand indices.

#include <algorithm>

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// The extents of the axes from `first` to `end`, where the first of those becomes axis `to`.
Extents moved_extents(const Value& value, std::size_t first, std::size_t end, std::size_t to) {
  Extents moved;
  for (const auto& [axis, extent] : value.extents) {
    if (axis >= first && axis < end) moved[axis - first + to] = extent;
  }
  return moved;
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
  Extents extents = moved_extents(data, 0, axis, 0);
  extents.merge(moved_extents(indices, 0, rank, axis));
  extents.merge(moved_extents(data, axis + 1, SIZE_MAX, axis + rank));
  const auto element = [=](Index place) {
    const auto first = place.begin() + static_cast<std::ptrdiff_t>(axis);
    const auto end = first + static_cast<std::ptrdiff_t>(rank);
    const Expr chosen = data.within(indices.at(Index(first, end)), axis);
    place.insert(place.erase(first, end), chosen);
    return data.at(place);
  };
  lowering.give(element, extents);
}

void lower_gather_elements(Lowering& lowering) {
  const Value data = lowering.open_value(0);
  const Value indices = lowering.open_value(1);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), data.shape().size());
  Shape reach = indices.shape();
  reach.at(axis) = 0;
  expect(std::ranges::equal(reach, data.shape(), std::less_equal()), "its indices do not suit its data");
  const auto element = [=](Index place) {
    place[axis] = data.within(indices.at(place), axis);
    return data.at(place);
  };
  lowering.give(element, indices.extents);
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
  const Value data = lowering.open_value(0);
  const Value indices = lowering.open_value(1);
  const std::ptrdiff_t shared = lowering.node().integer("batch_dims", 0);
  const std::ptrdiff_t leading = std::ssize(indices.shape()) - 1;
  expect(shared >= 0 && shared <= leading &&
             std::equal(indices.shape().begin(), indices.shape().begin() + shared, data.shape().begin()) &&
             !indices.extents.contains(static_cast<std::size_t>(leading)),
         "its indices do not suit its data");
  const auto element = [=](const Index& place) {
    Index source(place.begin(), place.begin() + shared);
    for (std::int64_t i = 0; i < indices.shape().back(); ++i) {
      Index of_index(place.begin(), place.begin() + leading);
      of_index.emplace_back(i);
      source.push_back(data.within(indices.at(of_index), source.size()));
    }
    source.insert(source.end(), place.begin() + leading, place.end());
    return data.at(source);
  };
  Extents extents = indices.extents;
  extents.merge(moved_extents(data, static_cast<std::size_t>(shared + indices.shape().back()), SIZE_MAX,
                              static_cast<std::size_t>(leading)));
  lowering.give(element, extents);
}

void one_hot_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  const std::size_t axis = axis_in(context.node().integer("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), context.integers(1).at(0));
  expect(product(context.shape(2)) == 2, "it takes two values");
  context.yield(shape, context.input(2).type);
}

void lower_one_hot(Lowering& lowering) {
  const Value indices = lowering.open_value(0);
  const std::size_t axis = axis_in(lowering.node().integer("axis", -1), indices.shape().size() + 1);
  Extents extents = moved_extents(indices, 0, axis, 0);
  extents.merge(moved_extents(indices, axis, SIZE_MAX, axis + 1));
  const auto element = [=, values = lowering.value(2).elements(),
                        depth = lowering.output_shape()[axis]](Index place) {
    const Expr mine = place[axis];
    place.erase(place.begin() + static_cast<std::ptrdiff_t>(axis));
    const Expr hot = cast(indices.at(place), DType::I64);
    return select(equal(hot, mine) || equal(hot + depth, mine), values[1], values[0]);
  };
  lowering.give(element, extents);
}

void lower_trilu(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  expect(input.shape().size() >= 2, "its input has fewer than two axes");
  const Expr diagonal = lowering.node().has_input(1) ? lowering.value(1).elements().at(0) : 0;
  const auto element = [=, upper = lowering.node().integer("upper", 1) != 0](const Index& place) {
    const Expr offset = place.back() - place[place.size() - 2];
    return if_else(upper ? offset >= diagonal : offset <= diagonal, input.at(place), 0);
  };
  lowering.give(element, input.extents);
}

}  // namespace

void add_indexing(Registry& registry) {
  registry.add_shape_arithmetic({{"Gather", {gather_shape, lower_gather}}});
  registry.add({{"GatherElements",
                 {[](NodeContext& context) { context.yield(context.shape(1)); }, lower_gather_elements}},
                {"GatherND", {gather_nd_shape, lower_gather_nd}},
                {"OneHot", {one_hot_shape, lower_one_hot, 0b10}},
                {"Trilu", {same_shape, lower_trilu}}});
}

}  // namespace kernfit::ops
