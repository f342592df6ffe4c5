#include "model/quantization/scaled_layer.h"

#include <algorithm>

#include "model/graph/window.h"

namespace kernfit {
namespace {

bool is_padded(const LayerContext& context) {
  return context.node.op == "Conv" &&
         std::ranges::any_of(filter_window(context.node, context.shape(0), context.shape(1)),
                             [](const WindowAxis& axis) { return axis.pad_before + axis.pad_after > 0; });
}

void take_input(const LayerContext& context, Layer& layer) {
  const auto input = source_of(context.input(0), context);
  if (!input || (input->second.zero_point != 0 && is_padded(context))) return;
  const auto weights =
      quantized_weights(context.node, input->second.dtype, context.graph, context.fusion.connections());
  if (!weights) return;
  layer.inputs.at("input").value = input->first;
  layer.scaling = {.input = input->second, .weight_scales = weights->scales};
  Operand& weight = layer.inputs.at("weight");
  weight.value = weights->value;
  if (weights->transposed) weight = {weights->value, context.shape(weights->value)};
}

}  // namespace

std::optional<std::pair<std::string, Quantization>> source_of(const std::string& value,
                                                              const LayerContext& context) {
  const Node* node = context.fusion.connections().producer(value, "DequantizeLinear");
  const std::optional<Quantization> quantization =
      node != nullptr ? quantization_of(*node, context.graph) : std::nullopt;
  if (!quantization) return std::nullopt;
  return std::pair(node->inputs[0], *quantization);
}

void take_8_bit_tensors(const LayerContext& context, Layer& layer, Fused& fused, SumMath& math) {
  const auto bias = layer.inputs.find("bias");
  const bool has_open_bias = bias != layer.inputs.end() && !bias->second.value.empty() &&
                             !context.graph.tensor(bias->second.value).constant;
  if (!context.options.allows_8_bits(context.node) || has_open_bias ||
      fused.epilogue.steps.size() == Epilogue::kMaxSteps)
    return;
  take_input(context, layer);
  Scaling& scaling = layer.scaling;
  scaling.output = context.fusion.fuse_quantization(fused);
  if (!scaling.is_scaled()) return;

  const DType real = storage_type(math.dtype);
  if (scaling.input) math = {scaling.input->dtype};
  if (const DType output = scaling.output ? scaling.output->dtype : real; output != math.dtype)
    math.output = output;
  if (!fused.epilogue.starts_with_bias())
    fused.epilogue.steps.insert(fused.epilogue.steps.begin(), {Epilogue::Kind::Bias});
  if (!scaling.output || !fused.epilogue.has_residual()) return;
  if (const auto residual = source_of(fused.residual, context))
    std::tie(fused.residual, scaling.residual) = *residual;
  if (const DType residual = scaling.residual ? scaling.residual->dtype : real;
      residual != math.output_type())
    math.residual = residual;
}

}  // namespace kernfit
