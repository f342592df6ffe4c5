// The shapes of a network's layers. None of these is folded to values.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/node_context.h"
#include "model/graph/window.h"

namespace kernfit {
namespace {

std::int64_t positions(const WindowAxis& axis, bool ceil_mode) {
  const std::int64_t count =
      window_positions(axis.size, axis.span(), axis.stride, axis.pad_before, axis.pad_after, ceil_mode);
  expect(count > 0, fmt::format("its kernel spans {}, which is larger than the padded input's {}",
                                axis.span(), axis.size + axis.pad_before + axis.pad_after));
  return count;
}

void conv(NodeContext& context) {
  const Shape& input = context.shape(0);
  const Shape& weight = context.shape(1);
  const auto window = filter_window(context.node(), input, weight);
  const std::int64_t groups = context.node().integer("group", 1);
  expect(saturating_multiply(weight[1], groups) == input[1],
         fmt::format("its input has {} channels, and its weights take {} in each of {} groups", input[1],
                     weight[1], groups));
  Shape shape = {input[0], weight[0]};
  for (const WindowAxis& axis : window) shape.push_back(positions(axis, false));
  context.yield(shape);
}

void conv_transpose(NodeContext& context) {
  const Node& node = context.node();
  const auto window = filter_window(node, context.shape(0), context.shape(1));
  const Shape given = node.integers("output_shape");
  const Shape extra = node.integers("output_padding", Shape(window.size(), 0));
  Shape shape = {context.shape(0)[0], saturating_multiply(context.shape(1)[1], node.integer("group", 1))};
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    if (!given.empty()) {
      shape.push_back(given.at(given.size() - window.size() + i));
    } else if (node.text("auto_pad", "").starts_with("SAME")) {
      shape.push_back(axis.size * axis.stride);
    } else {
      shape.push_back(saturating_add(
          (axis.size - 1) * axis.stride + axis.span() - axis.pad_before - axis.pad_after, extra.at(i)));
    }
  }
  context.yield(shape);
}

void pool(NodeContext& context) {
  const Node& node = context.node();
  const Shape& input = context.shape(0);
  const auto window = window_of(node, input, node.integers("kernel_shape"));

  Shape shape = {input[0], input[1]};
  for (const WindowAxis& axis : window) shape.push_back(positions(axis, rounds_up(node)));
  context.yield(shape);
  context.yield(shape, {}, kInt64);
}

void global_pool(NodeContext& context) {
  const Shape& input = context.shape(0);
  Shape shape = {input.at(0), input.at(1)};
  shape.resize(input.size(), 1);
  context.yield(shape);
}

void gemm(NodeContext& context) {
  const std::size_t rows = context.node().integer("transA", 0) != 0 ? 1 : 0;
  const std::size_t columns = context.node().integer("transB", 0) != 0 ? 0 : 1;
  expect(context.shape(0).at(1 - rows) == context.shape(1).at(1 - columns),
         "the inner sizes of its operands differ");
  context.yield({context.shape(0).at(rows), context.shape(1).at(columns)});
}

void matmul(NodeContext& context) {
  const Shape& left = context.shape(0);
  const Shape& right = context.shape(1);
  expect(!left.empty() && !right.empty() && left.back() == right[right.size() > 1 ? right.size() - 2 : 0],
         "the inner sizes of its operands differ");
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - (shape.size() > 1 ? 2 : 1));
  };
  Shape shape = broadcast(batch_of(left), batch_of(right));
  if (left.size() > 1) shape.push_back(left[left.size() - 2]);
  if (right.size() > 1) shape.push_back(right.back());
  context.yield(shape);
}

void resize(NodeContext& context) {
  const Node& node = context.node();

  Shape shape = context.shape(0);
  const Shape axes = node.integers("axes");
  const auto size_of = [&](std::size_t i) -> std::int64_t& {
    return shape.at(axes.empty() ? i : axis_in(axes.at(i), shape.size()));
  };
  if (node.has_input(3) && !context.values(3).empty()) {
    const Shape sizes = context.integers(3);
    const std::optional<double> scale = common_scale(context);
    for (std::size_t i = 0; i < sizes.size(); ++i)
      size_of(i) = scale ? to_integer(std::round(*scale * static_cast<double>(size_of(i)))) : sizes[i];
  } else {
    const Attribute* old_form = node.find("scales");
    const auto& scales =
        old_form != nullptr ? old_form->numbers : context.values(node.inputs.size() > 2 ? 2 : 1);
    // In single precision, as runtimes compute it: 10 * 0.7f is 7, not 6.
    for (std::size_t i = 0; i < scales.size(); ++i) {
      size_of(i) = to_integer(static_cast<float>(size_of(i)) * static_cast<float>(scales[i]));
    }
  }
  context.yield(shape);
}

void grid_sample(NodeContext& context) {
  Shape shape = context.shape(0);
  for (std::size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = context.shape(1).at(axis - 1);
  context.yield(shape);
}

void layer_norm(NodeContext& context) {
  Shape shape = context.shape(0);
  context.yield(shape);
  std::fill(
      shape.begin() + static_cast<std::ptrdiff_t>(axis_in(context.node().integer("axis", -1), shape.size())),
      shape.end(), 1);
  for (int statistic = 0; statistic < 2; ++statistic) context.yield(shape, {}, kFloat);
}

void non_zero(NodeContext& context) {
  context.yield({std::ssize(context.shape(0)), product(context.shape(0))}, {}, kInt64);
  context.outputs().front().bounded = true;
}

void non_max_suppression(NodeContext& context) {
  const Shape& scores = context.shape(1);
  expect(scores.size() == 3 && context.shape(0) == Shape{scores[0], scores[2], 4},
         "its boxes do not suit its scores");
  std::int64_t most = context.node().has_input(2) ? scores[2] : 0;
  if (most > 0 && context.input(2).values)
    most = std::clamp<std::int64_t>(context.integers(2).at(0), 0, most);
  context.yield({product({scores[0], scores[1], most}), 3}, {}, kInt64);
  context.outputs().front().bounded = true;
}

void roi_align(NodeContext& context) {
  context.yield({context.shape(1).at(0), context.shape(0).at(1), context.node().integer("output_height", 1),
                 context.node().integer("output_width", 1)});
}

}  // namespace

std::optional<double> common_scale(const NodeContext& resize) {
  const std::string policy = resize.node().text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || !resize.node().has_input(3) || resize.values(3).empty()) return std::nullopt;
  const Shape& shape = resize.shape(0);
  const Shape axes = resize.node().integers("axes");
  std::vector<double> scales = resize.values(3);
  for (std::size_t i = 0; i < scales.size(); ++i)
    scales[i] /= static_cast<double>(shape.at(axes.empty() ? i : axis_in(axes.at(i), shape.size())));
  return policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
}

void add_layer_rules(Rules& rules) {
  rules.insert({
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"MaxPool", pool},
      {"AveragePool", pool},
      {"LpPool", pool},
      {"GlobalAveragePool", global_pool},
      {"GlobalMaxPool", global_pool},
      {"GlobalLpPool", global_pool},
      {"Gemm", gemm},
      {"LayerNormalization", layer_norm},
      {"MatMul", matmul},
      {"Resize", resize},
      {"Upsample", resize},
      {"GridSample", grid_sample},
      {"RoiAlign", roi_align},
      {"DequantizeLinear",
       [](NodeContext& context) { context.yield(context.shape(0), {}, context.input(1).type); }},
      {"NonZero", non_zero},
      {"NonMaxSuppression", non_max_suppression},
  });
  for (const char* op : {"BatchNormalization",
                         "Celu",
                         "Clip",
                         "Cos",
                         "CumSum",

                         "Elu",
                         "Erf",
                         "Exp",
                         "Gelu",
                         "GroupNormalization",
                         "HardSigmoid",
                         "HardSwish",
                         "Hardmax",
                         "InstanceNormalization",
                         "LRN",

                         "LeakyRelu",
                         "Log",
                         "LogSoftmax",
                         "LpNormalization",
                         "Mish",
                         "PRelu",
                         "QuantizeLinear",
                         "Relu",
                         "ScatterElements",
                         "ScatterND",
                         "Selu",
                         "Sigmoid",
                         "Sign",
                         "Sin",
                         "Softmax",
                         "Softplus",
                         "Softsign",
                         "Tanh",
                         "ThresholdedRelu",
                         "Trilu"}) {
    rules[op] = [](NodeContext& context) { context.yield(context.shape(0)); };
  }
}

}  // namespace kernfit
