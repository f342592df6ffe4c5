// Layers of one input that become one.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "kernels/ops/matmul/matmul.h"
#include "model/graph/layer.h"
#include "model/graph/node_context.h"

namespace kernfit {
namespace {

/// Each reader is tried against the others.
constexpr std::size_t kMostReaders = 16;

/// The layer's operation with these columns, and a bias or none. Null for one that has no siblings.
OperationPtr resized(const Layer& layer, std::int64_t columns, bool has_bias) {
  const auto with_bias = [&](auto shape) {
    std::vector<Epilogue::Step>& steps = shape.math.epilogue.steps;
    if (shape.math.epilogue.starts_with_bias()) steps.erase(steps.begin());
    if (has_bias || layer.scaling.is_scaled()) steps.insert(steps.begin(), {Epilogue::Kind::Bias});
    return shape;
  };
  if (const Conv2d* conv = layer.operation->shape<Conv2d>(); conv != nullptr && conv->groups == 1) {
    Conv2d wider = with_bias(*conv);
    wider.k = columns;
    return make_conv2d(wider);
  }
  const Matmul* matmul = layer.operation->shape<Matmul>();
  if (matmul == nullptr || matmul->b > 1 || !matmul->packed) return nullptr;
  Matmul wider = with_bias(*matmul);
  wider.n = columns;
  return make_matmul(wider);
}

/// Equal for layers that can be one. Empty for a layer that stays alone.
std::string kinship(const Layer& layer, const LayerContext& context) {
  if (layer.operation->op() == "layer_norm" || !layer.inputs.contains("weight") ||
      layer.inputs.contains("residual"))
    return "";
  for (const auto& [name, operand] : layer.inputs) {
    const Tensor& tensor = context.graph.tensor(operand.value);
    if (name == "input" ? tensor.bounded : !operand.value.empty() && !tensor.constant) return "";
  }
  // Writing into a Concat's buffer saves more.
  const auto joins = [](const Node* reader) { return reader != nullptr && reader->op == "Concat"; };
  const std::int64_t columns = layer.columns();
  if (std::ranges::any_of(context.fusion.connections().readers(layer.output.value), joins) ||
      columns * size_of(layer.output_type()) % Pitches::kAlignment != 0 ||
      !Arrangement::stored(layer.output.shape, layer.output.order).as_slice(columns, 2 * columns, 0))
    return "";
  const OperationPtr common = resized(layer, 1, false);
  const Operand& input = layer.inputs.at("input");
  const Quantization output = layer.scaling.output.value_or(Quantization());
  return common ? fmt::format("{} {} {} {} {} {}", common->workload(), fmt::join(input.shape, ","),
                              fmt::join(input.order, ","), output.scale, output.zero_point, input.value)
                : "";
}

/// A node that makes no sense is reported when its own turn comes.
std::optional<Layer> tentative_layer(const LayerContext& context) {
  try {
    return any_layer(context);
  } catch (const NotTunable&) {
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Layer with_siblings(Layer layer, const LayerContext& context) {
  const std::vector<const Node*>& readers = context.fusion.connections().readers(context.input(0));
  const auto is_alike = [&](const Node* reader) {
    return reader != nullptr && reader->op == context.node.op && reader > &context.node &&
           !context.fusion.is_absorbed(*reader);
  };
  if (readers.size() > kMostReaders || std::ranges::none_of(readers, is_alike)) return layer;
  const std::string kin = kinship(layer, context);
  if (kin.empty()) return layer;
  std::int64_t columns = layer.columns();
  const std::int64_t rows = product(layer.output.shape) / columns;
  const std::int64_t widest = std::min(
      kLargestSide, kMostElements / std::max(rows, product(layer.inputs.at("weight").shape) / columns));
  std::vector<Layer> parts = {layer};
  for (const Node* reader : readers) {
    if (!is_alike(reader)) continue;
    std::optional<Layer> other =
        tentative_layer({*reader, context.graph, context.fusion, context.options, context.outputs});
    if (!other || kinship(*other, context) != kin || columns + other->columns() > widest) continue;
    columns += other->columns();
    other->nodes = context.fusion.absorb(*reader);
    layer.nodes.insert(layer.nodes.end(), other->nodes.begin(), other->nodes.end());
    parts.push_back(std::move(*other));
  }
  if (parts.size() == 1) return layer;
  const bool has_bias =
      std::ranges::any_of(parts, [](const Layer& part) { return part.inputs.contains("bias"); });
  layer.operation = resized(layer, columns, has_bias);
  // No value of the model is all of it, and no name in ONNX has a null character.
  layer.output = {layer.output.value + '\0', {rows, columns}};
  layer.kind = Layer::Kind::Siblings;
  layer.parts = std::move(parts);
  return layer;
}

std::vector<Traced> sibling_outputs(const Layer& siblings) {
  std::vector<Traced> all;
  for (std::int64_t first = 0; const Layer& part : siblings.parts) {
    const std::int64_t columns = part.columns();
    if (const auto slice = Arrangement::stored(part.output.shape, part.output.order)
                               .as_slice(columns, siblings.output.shape[1], first))
      all.push_back({siblings.output, *slice});
    first += columns;
  }
  return all;
}

}  // namespace kernfit
