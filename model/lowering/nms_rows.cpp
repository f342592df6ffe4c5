// What lies between ONNX's NonMaxSuppression and the buffers of the tuned one.

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {

namespace {

/// The most rows of `value` that one reader uses. A null one is the graph's output, or a subgraph.
std::int64_t rows_used_by(const Node* reader, const std::string& value, const Graph& graph) {
  if (reader == nullptr || reader->inputs[0] != value || std::ranges::count(reader->inputs, value) > 1)
    return INT64_MAX;
  const Tensor& output = graph.tensor(reader->outputs[0]);
  const Shape from = graph.tensor(value).shape.value_or(Shape{});
  const Shape to = output.shape.value_or(Shape{});
  if (to.empty() || from.empty()) return INT64_MAX;
  if (reader->op == "Slice" && output.selection && output.selection->start[0] == 0 &&
      output.selection->axes[0].step == 1) {
    const auto is_from_start = [&](std::size_t input) {
      return graph.tensor(reader->inputs[input]).constant &&
             std::ranges::min(NodeContext(*reader, graph).integers(input)) >= 0;
    };
    if (reader->inputs.size() > 2 && is_from_start(1) && is_from_start(2))
      return to[0] < from[0] ? to[0] : nms_rows_used(reader->outputs[0], graph);
  }
  const bool keeps_rows = (reader->op == "Gather" && reader->integer("axis", 0) > 0) ||
                          reader->op == "Squeeze" || reader->op == "Identity" || reader->op == "Cast";
  return keeps_rows && to[0] == from[0] ? nms_rows_used(reader->outputs[0], graph) : INT64_MAX;
}

/// The If's output that a branch's value becomes; empty if it becomes none or several.
std::string outside_of_branch(const std::string& value, const Graph& branch) {
  if (branch.parent == nullptr || std::ranges::count(branch.outputs, value) != 1) return "";
  for (const Node& node : branch.parent->nodes) {
    for (const auto& attribute : node.attributes) {
      if (attribute.second.graph.get() == &branch)
        return node.outputs.at(
            static_cast<std::size_t>(std::ranges::find(branch.outputs, value) - branch.outputs.begin()));
    }
  }
  return "";
}

}  // namespace

std::int64_t nms_rows_used(const std::string& value, const Graph& graph) {
  const Connections connections(graph);
  if (const std::string outside = outside_of_branch(value, graph);
      !outside.empty() && connections.readers(value).size() == 1)
    return nms_rows_used(outside, *graph.parent);
  std::int64_t most = 1;
  for (const Node* reader : connections.readers(value))
    most = std::max(most, rows_used_by(reader, value, graph));
  return most;
}

Value nms_operand(Network& network, const Value& given, const Shape& shape, bool is_scores) {
  const std::size_t axis = is_scores ? 2 : 1;
  Shape expected = shape;
  expected[axis] = given.shape().size() == 3 ? given.shape()[axis] : 0;
  expect(given.shape() == expected, "its boxes do not suit its scores");
  const Extents images = extents_from({network.ranged_shape(given)[0]});
  expect(given.extents.size() == given.extents.count(axis) + images.size(),
         "its images or classes depend on the data");
  if (given.extents.size() == images.size() && given.shape() == shape) return given;
  const Expr count = given.size(axis);
  if (is_scores && expected[axis] > shape[axis])
    network.require(count <= shape[axis],
                    fmt::format("more than {} boxes reach it; raise --nms-boxes", shape[axis]));
  // No threshold lets a NaN through.
  return Value::computed(DType::F32, shape,
                         [=](const Index& place) {
                           return if_else(place[axis] < count, given.at(place), is_scores ? NAN : 0.0F);
                         })
      .with(images);
}

Value nms_rows(Network& network, const Value& selected, const Value& counts, const Shape& shape) {
  const std::int64_t lists = product(counts.shape());
  if (lists == 1) {
    const auto element = [selected](const Index& place) {
      return select(equal(place[1], 2), selected.at({0, 0, min(place[0], selected.shape()[2] - 1)}), 0);
    };
    return Value::computed(DType::I64, shape, element, 3)
        .with({{0, network.count_in(counts.storage, shape[0])}});
  }
  const auto before = [flat = counts.reshaped({lists}), lists,
                       live = product_of(counts.sizes())](const Index& place) {
    return loop(live, lists, cast(0, DType::I32), [&](const Expr& list, const Expr& sum) {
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
  const Value total = network.compute(starts.viewed({.offset = lists}));
  return Value::computed(DType::I64, shape, element, 16)
      .with({{0, network.count_in(total.storage, shape[0])}});
}

}  // namespace kernfit::lowering
