#include "model/quantization/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "kernels/ops/sum_math.h"

namespace kernfit {
namespace {

/// Nothing for a zero point that is not known yet.
std::optional<std::vector<double>> zero_points_of(const Node& node, const Graph& graph) {
  if (!node.has_input(2)) return std::vector{0.0};
  return known_numbers(graph.tensor(node.inputs[2]));
}

std::optional<DType> type_of_8_bits(const Tensor& tensor) {
  return tensor.type == kInt8 || tensor.type == kUint8 || tensor.type == kFloat8 ? dtype_of(tensor.type)
                                                                                 : std::nullopt;
}

}  // namespace

std::optional<std::vector<double>> known_numbers(const Tensor& tensor) {
  if (!tensor.constant || !tensor.fault.empty() || (!tensor.values && !tensor.load)) return std::nullopt;
  return (tensor.values ? *tensor.values : tensor.load()).numbers();
}

std::optional<Quantization> quantization_of(const Node& node, const Graph& graph) {
  if ((node.op != "QuantizeLinear" && node.op != "DequantizeLinear") || !node.has_input(1) ||
      node.outputs.size() != 1)
    return std::nullopt;
  const bool narrows = node.op == "QuantizeLinear";
  const Tensor& narrow = graph.tensor(narrows ? node.outputs[0] : node.inputs[0]);
  const Tensor& wide = graph.tensor(narrows ? node.inputs[0] : node.outputs[0]);
  const std::optional<DType> dtype = type_of_8_bits(narrow);
  const Tensor& scale = graph.tensor(node.inputs[1]);
  const auto zero = zero_points_of(node, graph);
  if (!dtype || !wide.shape || !narrow.shape || wide.bounded || !is_floating(wide.type) || !scale.constant ||
      !scale.values || scale.values->elements() != 1 || !zero || zero->size() != 1)
    return std::nullopt;
  const Quantization found{*dtype, scale.values->at(0), zero->front()};
  const bool is_plain = *dtype != DType::F8 || (found.zero_point == 0 && node.integer("saturate", 1) != 0);
  return is_plain && found.scale > 0 && std::isnormal(static_cast<float>(1 / found.scale))
             ? std::optional(found)
             : std::nullopt;
}

std::size_t channel_axis_of_weights(const Node& layer) {
  return layer.op == "Conv" || layer.integer("transB", 0) != 0 ? 0 : 1;
}

std::optional<QuantizedWeights> quantized_weights(const Node& layer, DType input, const Graph& graph,
                                                  const Connections& connections) {
  const Tensor& given = graph.tensor(layer.inputs.at(1));
  const Shape shape = given.shape.value_or(Shape{});
  if (!given.constant || (layer.op == "Conv" ? shape.size() < 3 : shape.size() != 2)) return std::nullopt;
  const Node* swap = layer.op == "MatMul" ? connections.producer(layer.inputs[1], "Transpose") : nullptr;
  if (swap != nullptr && swap->integers("perm", {1, 0}) != Shape{1, 0}) return std::nullopt;
  const Node* node =
      connections.producer(swap != nullptr ? swap->inputs[0] : layer.inputs[1], "DequantizeLinear");
  if (node == nullptr || node->integer("block_size", 0) != 0) return std::nullopt;

  const std::optional<DType> dtype = type_of_8_bits(graph.tensor(node->inputs[0]));
  const auto zeros = zero_points_of(*node, graph);
  const auto is_middle = [&](double zero) { return zero == (dtype == DType::U8 ? 128 : 0); };
  if (!dtype || is_integer(*dtype) != is_integer(input) || !zeros || !std::ranges::all_of(*zeros, is_middle))
    return std::nullopt;
  const std::size_t axis = channel_axis_of_weights(layer);
  const auto rank = std::ssize(shape);
  const bool is_by_channel =
      std::cmp_equal((node->integer("axis", 1) + rank) % rank, swap != nullptr ? 1 - axis : axis);
  const std::int64_t scales = product(graph.tensor(node->inputs[1]).shape.value_or(Shape{0}));
  if ((scales != 1 && (!is_by_channel || scales != shape[axis])) ||
      product(shape) > saturating_multiply(shape[axis], kLongestIntegerSum))
    return std::nullopt;
  return QuantizedWeights{node->inputs[0], node->inputs[1], *dtype, swap != nullptr};
}

std::size_t moved_inputs(const Node& node) {
  constexpr std::array kMovers = {"Identity",  "Reshape", "Flatten", "Squeeze",      "Unsqueeze",
                                  "Transpose", "Slice",   "Split",   "DepthToSpace", "SpaceToDepth"};
  if (node.op == "Concat") return node.inputs.size();
  const bool picks = (node.op == "MaxPool" && node.outputs.size() == 1) ||
                     (node.op == "Resize" && node.text("mode", "nearest") == "nearest" &&
                      node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
  return node.has_input(0) && (picks || std::ranges::count(kMovers, node.op) > 0) ? 1 : 0;
}

void mark_integer_products(Graph& graph) {
  const auto is_product = [](const Node& node) {
    return (node.op == "MatMulInteger" || node.op == "ConvInteger") && node.outputs.size() == 1;
  };
  if (std::ranges::none_of(graph.nodes, is_product)) return;
  const Connections connections(graph);
  const auto converts = [](const Node* reader) {
    return reader != nullptr && reader->op == "Cast" && reader->integer("to", 0) == kFloat;
  };
  for (Node& node : graph.nodes) {
    if (is_product(node) && std::ranges::all_of(connections.readers(node.outputs[0]), converts))
      node.attributes[std::string(kOfIntegers)];
  }
}

}  // namespace kernfit
