#pragma once

// What a graph's QuantizeLinear and DequantizeLinear nodes say, as far as layers can use it.

#include "model/graph/connections.h"
#include "model/graph/input_shapes.h"

namespace kernfit {

/// How a tensor of 8 bits stands for reals: (element - zero_point) * scale.
struct Quantization {
  DType dtype = DType::I8;
  double scale = 1;
  double zero_point = 0;

  auto operator<=>(const Quantization&) const = default;
};

/// Constant weights of 8 bits, with one scale or one for each output channel.
struct QuantizedWeights {
  std::string value;
  std::string scales;
  DType dtype = DType::I8;
  /// Whether a Transpose lies between them and the layer.
  bool transposed = false;
};

/// The 8-bit tensors of a layer. It has weights of 8 bits if it has such an input.
struct Scaling {
  std::optional<Quantization> input;
  std::optional<Quantization> residual;
  std::optional<Quantization> output;
  std::string weight_scales;

  [[nodiscard]] bool is_scaled() const { return input || output; }
};

/// Marks a Conv or a MatMul that stands for one of integers, whose sums only FP32 has the range for.
constexpr std::string_view kOfIntegers = "kernfit.of_integers";
/// Marks a MaxPool of a quantised tensor, which is a layer, unlike one of other integers.
constexpr std::string_view kOfQuantized = "kernfit.of_quantized";

/// Scales or zero points. Nothing for ones that are not known yet.
std::optional<std::vector<double>> known_numbers(const Tensor& tensor);

/// Of a QuantizeLinear or a DequantizeLinear. Nothing unless it has 8 bits and one constant scale.
std::optional<Quantization> quantization_of(const Node& node, const Graph& graph);

/// The axis of a Conv's, a Gemm's or a MatMul's weights that has its output channels.
std::size_t channel_axis_of_weights(const Node& layer);

/// Nothing unless the layer's weights are dequantised from values that are symmetric about their zero point,
/// and its kernels can multiply those with an input of this type.
std::optional<QuantizedWeights> quantized_weights(const Node& layer, DType input, const Graph& graph,
                                                  const Connections& connections);

/// How many of its first inputs a node only moves or picks among, so that it commutes with quantisation.
std::size_t moved_inputs(const Node& node);

/// Before inference: marks the products of integers whose results are only converted to reals.
void mark_integer_products(Graph& graph);

/// After inference: does in 8 bits what commutes with quantisation, so that layers read a DequantizeLinear
/// directly, and no tensor is widened only to be narrowed again. Every value keeps its elements.
void keep_in_8_bits(Graph& graph, const ModelOptions& options);

}  // namespace kernfit
