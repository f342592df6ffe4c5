// Convolutions and matrix products: the layers that take an epilogue.

#include "core/arithmetic.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "kernels/ops/conv_transpose/conv_transpose.h"
#include "kernels/ops/matmul/matmul.h"
#include "model/graph/layer.h"
#include "model/graph/node_context.h"
#include "model/graph/window.h"
#include "model/quantization/scaled_layer.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

/// Adds what the epilogue reads, and moves the output to the end of the fused nodes.
Layer fused_layer(Layer layer, const Fused& fused, std::int64_t channels) {
  if (fused.epilogue.has(Kind::Bias))
    layer.inputs.try_emplace("bias", Operand{.shape = {channels}, .factor = 0});
  if (!fused.residual.empty())
    layer.inputs["residual"] = {fused.residual, layer.output.shape, layer.output.order};
  layer.last = fused.last;
  layer.output.value = fused.last->outputs.front();
  layer.affine = fused.affine;
  return layer;
}

/// ONNX crops or extends a transposed convolution to the output shape that inference found.
ConvTranspose transposed(const Node& node, Conv2d keys, const Shape& output) {
  const Shape sides = {output.size() > 3 ? output[2] : 1, output.back()};
  Shape extra = node.integers("output_padding");
  extra.insert(extra.begin(), 2 - std::min<std::size_t>(extra.size(), 2), 0);
  keys.pad_top = transposed_pad(node, {keys.h, keys.r, keys.stride_y, keys.dilation_y, keys.pad_top},
                                extra[0], sides[0]);
  keys.pad_left = transposed_pad(node, {keys.w, keys.s, keys.stride_x, keys.dilation_x, keys.pad_left},
                                 extra[1], sides[1]);
  keys.pad_bottom = keys.pad_right = 0;
  ConvTranspose conv{keys};
  const std::int64_t spare_rows = conv.height() - sides[0];
  const std::int64_t spare_columns = conv.width() - sides[1];
  (spare_rows > 0 ? conv.keys.pad_bottom : conv.extra_y) = std::abs(spare_rows);
  (spare_columns > 0 ? conv.keys.pad_right : conv.extra_x) = std::abs(spare_columns);
  return conv;
}

Shape last_two_swapped(std::size_t rank) {
  Shape order = counting_to(rank);
  std::swap(order[rank - 1], order[rank - 2]);
  return order;
}

/// A value as a batch of matrices. One that was transposed for the product is taken as it was before.
Operand matrices(const LayerContext& context, std::size_t index, Shape shape, bool& transposed) {
  const std::string value = context.input(index);
  const Node* swap = context.fusion.connections().producer(value, "Transpose");
  const Shape order = last_two_swapped(shape.size());
  transposed = swap != nullptr && swap->integers("perm", {1, 0}) == order && context.shape(index) == shape &&
               !context.graph.tensor(value).constant;
  return {value, std::move(shape), transposed ? order : Shape{}};
}

Layer matmul_of(const LayerContext& context, Matmul& matmul) {
  Shape left = context.shape(0);
  Shape right = context.shape(1);
  if (left.size() == 1) left.insert(left.begin(), 1);
  if (right.size() == 1) right.push_back(1);
  matmul.k = left.back();
  matmul.n = right.back();
  Shape batch;
  if (product(right) == matmul.k * matmul.n) {
    // With one matrix on the right, all rows on the left are one matrix too.
    matmul.m = product(std::span(left).first(left.size() - 1));
  } else {
    matmul.m = left[left.size() - 2];
    batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  }
  matmul.b = product(batch);
  const auto stacked = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  return context.plain_layer(nullptr,
                             {{"input", matrices(context, 0, stacked(matmul.m, matmul.k), matmul.trans_a)},
                              {"weight", matrices(context, 1, stacked(matmul.k, matmul.n), matmul.trans_b)}},
                             {.shape = stacked(matmul.m, matmul.n)});
}

SumMath math_of(const LayerContext& context) {
  const DType dtype = context.dtype();
  return {dtype, context.options.accumulate_f16 && dtype == DType::F16};
}

Layer gemm_of(const LayerContext& context, Matmul& matmul, Epilogue& start) {
  const Node& node = context.node;
  const Shape& output = context.shape(node.outputs[0]);
  matmul.trans_a = node.integer("transA", 0) != 0;
  matmul.trans_b = node.integer("transB", 0) != 0;
  matmul.m = output.at(0);
  matmul.n = output.at(1);
  matmul.k = context.shape(0).at(matmul.trans_a ? 0 : 1);
  Layer layer =
      context.plain_layer(nullptr,
                          {{"input", {node.inputs[0], context.shape(0)}},
                           {"weight", {node.inputs[1], context.shape(1), {}, node.number("alpha", 1)}}},
                          {.shape = output});
  if (!node.has_input(2)) return layer;
  const Shape& added = context.shape(2);
  expect(broadcast(added, output) == output, "its third input is larger than its output");
  const bool is_row = added.size() < 2 || added[0] == 1;
  start.steps = {{is_row ? Kind::Bias : Kind::Add}};
  // With a beta of 0, the input is not read, so that a NaN in it does no harm.
  const double beta = node.number("beta", 1);
  layer.inputs[is_row ? "bias" : "residual"] = {
      beta == 0 ? "" : node.inputs[2], is_row ? Shape{1, matmul.n} : output, {}, beta};
  return layer;
}

}  // namespace

std::optional<Layer> convolution_layer(const LayerContext& context) {
  const Node& node = context.node;
  if (node.op != "Conv" && node.op != "ConvTranspose") return std::nullopt;
  const Shape& input = context.shape(0);
  const Shape& weight = context.shape(1);
  const Shape& output = context.shape(node.outputs[0]);
  Conv2d conv{plane_window(filter_window(node, input, weight)),
              input[0],
              input[1],
              output[1],
              node.integer("group", 1),
              math_of(context)};
  Fused fused = context.fusion.fuse_after(
      node, {node.has_input(2) ? std::vector<Epilogue::Step>{{Kind::Bias}} : std::vector<Epilogue::Step>{}},
      Fusion::Channels::Second);
  Layer layer = context.plain_layer(
      nullptr,
      {{"input", channels_last(node.inputs[0], input)}, {"weight", channels_last(node.inputs[1], weight)}},
      channels_last("", output));
  if (node.op == "ConvTranspose") {
    expect(weight[0] == conv.c, "its weights are for another number of channels");
    layer.inputs["weight"] = {
        node.inputs[1], {conv.groups, conv.group_channels(), conv.columns(), conv.r * conv.s}, {0, 2, 3, 1}};
  }
  if (node.has_input(2)) layer.inputs["bias"] = {node.inputs[2], {conv.k}};
  if (node.op == "Conv") take_8_bit_tensors(context, layer, fused, conv.math);
  conv.math.epilogue = fused.epilogue;
  layer.operation =
      node.op == "Conv" ? make_conv2d(conv) : make_conv_transpose(transposed(node, conv, output));
  return fused_layer(std::move(layer), fused, conv.k);
}

std::optional<Layer> matmul_layer(const LayerContext& context) {
  const Node& node = context.node;
  if (node.op != "Gemm" && node.op != "MatMul") return std::nullopt;
  // Inference leaves the output's shape out where the operands do not fit.
  if (context.shape(0).empty() || context.shape(1).empty() || !context.graph.tensor(node.outputs[0]).shape)
    throw NotTunable{"its operands do not fit"};
  // An outer product is element-wise, and rotary embeddings need its FP32.
  if (node.op == "MatMul" && context.shape(0).back() == 1) return std::nullopt;
  Matmul matmul{.packed = context.graph.tensor(node.inputs[1]).constant, .math = math_of(context)};
  Epilogue start;
  Layer layer = node.op == "Gemm" ? gemm_of(context, matmul, start) : matmul_of(context, matmul);
  if (matmul.packed && !matmul.trans_b) {
    // Packing hides how constant weights were stored, so both ways are one task.
    Operand& weight = layer.inputs["weight"];
    weight.order = last_two_swapped(weight.shape.size());
    matmul.trans_b = true;
  }
  const bool has_columns = matmul.b == 1 && context.shape(1).size() > 1;
  std::optional<Arrangement> output;
  if (has_columns && !matmul.trans_a && !layer.inputs.contains("residual")) {
    if (const std::optional<Traced> rows = context.reordered_rows(context.input(0), matmul.k)) {
      layer.inputs["input"] = rows->root;
      output = rows->arrangement.with_rows(matmul.k, matmul.n);
    }
  }
  Fused fused = context.fusion.fuse_after(
      node, start, has_columns ? Fusion::Channels::Last : Fusion::Channels::None, output);
  if (!fused.arrangement.view.is_dense()) layer.output = arranged_as("", fused.arrangement);
  take_8_bit_tensors(context, layer, fused, matmul.math);
  matmul.math.epilogue = fused.epilogue;
  layer.operation = make_matmul(matmul);
  return fused_layer(std::move(layer), fused, matmul.n);
}

}  // namespace kernfit
