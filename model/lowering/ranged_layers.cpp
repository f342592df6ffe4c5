#include "model/lowering/ranged_layers.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/chain/scale.h"
#include "kernels/ops/matmul/matmul.h"
#include "model/graph/passes.h"

namespace kernfit::lowering {
namespace {

RangedWorkload::Keys attention_keys(const Layer& layer, const Graph& graph) {
  const RangedShape queries = graph.tensor(layer.first->inputs[0]).sizes();
  const RangedShape mask =
      layer.inputs.contains("mask") ? graph.tensor(layer.inputs.at("mask").value).sizes() : RangedShape{1, 1};
  RangedWorkload::Keys keys = {{"b", product_of({queries.begin(), queries.end() - 2})},
                               {"s", queries[queries.size() - 2]},
                               {"kv", graph.tensor(layer.first->inputs[1]).sizes().back()},
                               {"bias", mask[0] * mask[1]}};
  std::erase_if(keys, [](const auto& key) { return key.second.is_constant(); });
  return keys;
}

/// Whether the operand is whole images or rows, which are as many as `count` says.
bool follows(const Operand& operand, const Extent& count, const Layer& layer, const Graph& graph) {
  const Tensor& tensor = graph.tensor(operand.value);
  const std::int64_t elements = product(tensor.shape.value_or(Shape{}));
  const std::optional<RangedShape> sizes = buffer_sizes(operand, tensor.sizes(), graph.ranges);
  if (!sizes || tensor.bounded || !product_of(*sizes).over(count).value_or(count).is_constant()) return false;
  const Matmul* matmul = layer.operation->shape<Matmul>();
  if (matmul == nullptr) return true;
  const std::int64_t each = elements / (matmul->b > 1 ? matmul->b : matmul->m);
  return elements == product(operand.shape) && merged_axes(*sizes).back().step() % each == 0 &&
         (matmul->b > 1 || !matmul->trans_a);
}

bool takes_count(const Layer& layer, const Extent& count, const Graph& graph) {
  if (!layer.parts.empty())
    return std::ranges::all_of(layer.parts,
                               [&](const Layer& part) { return takes_count(part, count, graph); });
  const Matmul* matmul = layer.operation->shape<Matmul>();
  const Scale* scale = layer.operation->shape<Scale>();
  const bool has_weights_for_each =
      (matmul != nullptr && matmul->b > 1) || (scale != nullptr && scale->per_image);
  return (matmul == nullptr || follows(layer.output, count, layer, graph)) &&
         std::ranges::all_of(layer.inputs, [&](const auto& input) {
           const auto& [name, operand] = input;
           return name == "bias" || (name == "weight" && !has_weights_for_each)
                      ? graph.tensor(operand.value).extents.empty()
                      : follows(operand, count, layer, graph);
         });
}

}  // namespace

std::optional<RangedShape> buffer_sizes(const Operand& operand, const RangedShape& of_value,
                                        const SizeRanges& ranges) {
  if (operand.order.empty()) return of_value;
  const std::optional<RangedShape> sizes = regrouped(of_value, operand.shape, ranges);
  return sizes ? std::optional(permuted(*sizes, operand.order)) : std::nullopt;
}

RangedWorkload::Keys ranged_keys(const Layer& layer, const Graph& graph) {
  const Layer& last = layer.after_norm();
  const Tensor& output =
      graph.tensor((last.kind == Layer::Kind::Siblings ? last.parts.front() : last).output.value);
  if (graph.ranges.empty() || output.bounded) return {};
  if (layer.first->op == kAttentionOp) return attention_keys(layer, graph);
  const Extent elements = product_of(output.sizes());
  if (elements.is_constant()) return {};
  const RangedWorkload::Keys keys = {{RangedWorkload::kLeading, ceil_div(elements, elements.step())}};
  return takes_count(layer, keys.begin()->second, graph) &&
                 RangedWorkload::of(*layer.operation, keys, graph.ranges)
             ? keys
             : RangedWorkload::Keys();
}

}  // namespace kernfit::lowering
