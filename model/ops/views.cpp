// The operators that only reshape their input or select from it, and so cost nothing at run time.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

void yield_reshaped(NodeContext& context, Shape shape) {
  if (product(shape) != product(context.shape(0))) {
    throw Mismatch(
        fmt::format("{} cannot be reshaped to {}", shape_text(context.shape(0)), shape_text(shape)));
  }
  context.yield(std::move(shape));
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

void split(NodeContext& context) {
  Shape shape = context.shape(0);
  const std::size_t axis = axis_in(context.node().integer("axis", 0), shape.size());
  const std::int64_t total = shape[axis];
  const std::int64_t parts = std::ssize(context.node().outputs);
  Shape even(context.node().outputs.size(), ceil_div(total, parts));
  even.back() = total - (parts - 1) * even.front();
  const Shape sizes = context.operand("split", 1).value_or(even);
  expect(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}, saturating_add) == total,
         "the parts {} do not add up to {}", shape_text(sizes), total);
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

void expand(NodeContext& context) {
  const Shape& from = context.shape(0);
  const Shape shape = broadcast(from, context.integers(1));
  Selection selection = Selection::whole(from.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) selection.axes[axis].step = from[axis] == 1 ? 0 : 1;
  selection.axes.insert(selection.axes.begin(), shape.size() - from.size(), Selection::Axis{});
  context.yield_selection(shape, selection);
}

void dropout_shape(NodeContext& context) {
  const bool may_train =
      context.node().has_input(2) && (!context.input(2).values || context.integers(2) != Shape{0});
  may_train ? context.yield(context.shape(0)) : yield_reshaped(context, context.shape(0));
  // Before opset 10, the mask had the data's type.
  context.yield(context.shape(0), context.graph().opset < 10 ? context.input(0).type : kBool);
}

void lower_dropout(Lowering& lowering) {
  expect(!lowering.node().has_input(2) || lowering.integers(2).at(0) == 0,
         "only inference mode is supported");
  lowering.give(lowering.open_value(0));
  if (lowering.has_output(1))
    lowering.give(Value::filled(lowering.output_dtype(1), lowering.output_shape(1), 1), 1);
}

void blocks_shape(NodeContext& context) {
  const Shape& from = context.shape(0);
  const std::int64_t block = context.node().integer("blocksize", 0);
  expect(from.size() == 4 && block >= 1 && block <= 1024, "it needs four axes and a block size");
  if (context.node().op == "DepthToSpace") {
    context.yield({from[0], from[1] / (block * block), from[2] * block, from[3] * block});
  } else {
    context.yield({from[0], from[1] * block * block, from[2] / block, from[3] / block});
  }
}

void lower_blocks(Lowering& lowering) {
  const Value input = lowering.value(0);
  const std::int64_t block = lowering.node().integer("blocksize", 1);
  const std::int64_t depth = lowering.output_shape().at(1);
  const auto [n, c, h, w] =
      std::array{input.shape().at(0), input.shape().at(1), input.shape().at(2), input.shape().at(3)};
  const bool to_depth = lowering.node().op == "SpaceToDepth";
  expect(product(lowering.output_shape()) == product(input.shape()),
         "its block size does not divide its input");
  const bool is_depth_last = lowering.node().text("mode", "DCR") == "DCR";
  if (to_depth) {
    lowering.give(input.reshaped({n, c, h / block, block, w / block, block})
                      .permuted(is_depth_last ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4}));
  } else if (is_depth_last) {
    lowering.give(input.reshaped({n, block, block, depth, h, w}).permuted({0, 3, 4, 1, 5, 2}));
  } else {
    lowering.give(input.reshaped({n, depth, block, block, h, w}).permuted({0, 1, 4, 2, 5, 3}));
  }
}

}  // namespace

void lower_view(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  for (std::size_t i = 0; i < lowering.node().outputs.size(); ++i) {
    const Tensor& output = lowering.graph().tensor(lowering.node().outputs[i]);
    if (!lowering.has_output(i)) continue;
    if (!output.selection && !output.reshaped) throw NotKnown{};
    const std::optional<Strided> view = output.view_from(input.view);
    if (lowering.is_open()) {
      lowering.give(open_view(lowering, i), i);
    } else {
      lowering.give(view ? input.viewed(*view) : input.reshaped(lowering.output_shape(i)), i);
    }
  }
}

void add_views(Registry& registry) {
  registry.add_shape_arithmetic({
      {"Identity", {[](NodeContext& context) { yield_reshaped(context, context.shape(0)); }, lower_view}},
      {"Dropout", {dropout_shape, lower_dropout, kAllButFirst}},
      {"Reshape", with_open_parameters({reshape, lower_view, kAllButFirst})},
      {"Flatten", {flatten, lower_view}},
      {"Squeeze", {squeeze, lower_view, kAllButFirst}},
      {"Unsqueeze", {unsqueeze, lower_view, kAllButFirst}},
      {"Transpose", {transpose, lower_view}},
      {"Split", with_open_parameters({split, lower_view, kAllButFirst})},
      {"Slice", {.infer = slice, .lower = lower_view, .parameters = kAllButFirst, .open_parameters = 0b110}},
      {"Expand", with_open_parameters({expand, lower_view, kAllButFirst})},
  });
  registry.add({{"DepthToSpace", for_each_image({blocks_shape, lower_blocks})},
                {"SpaceToDepth", for_each_image({blocks_shape, lower_blocks})}});
}

}  // namespace kernfit::ops
