#include "model/graph/layer.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "model/graph/node_context.h"
#include "model/ops/registry.h"

namespace kernfit {

const Shape& LayerContext::shape(const std::string& value) const {
  const Tensor& tensor = graph.tensor(value);
  if (!tensor.shape) throw NotTunable{tensor.fault.empty() ? "its input's shape is not known" : tensor.fault};
  // These run on the whole capacity, since no generated kernel could stand in for them.
  if (tensor.bounded && !ops::operator_for(node.op).tuned)
    throw NotTunable{"its input's size depends on the data"};
  return *tensor.shape;
}

DType LayerContext::dtype() const {
  const int type = graph.tensor(input(0)).type;
  if (type != kUnknownType && !is_floating(type)) throw NotTunable{"it is on integers"};
  if (node.find(kOfIntegers) != nullptr) return DType::F32;
  if (const std::optional<DType> given = options.dtype_for(node))
    return size_of(*given) == 1 ? DType::F16 : *given;
  if (type == kDouble) throw NotTunable{"it is in double precision, and no --dtype is given"};
  return dtype_of(type).value_or(DType::F32);
}

Traced LayerContext::trace(const std::string& value, int depth) const {
  if (const auto made = outputs.find(value); made != outputs.end()) return made->second;
  const Tensor& tensor = graph.tensor(value);
  const Node* producer = fusion.connections().producer(value);
  if (producer != nullptr && depth > 0 && (tensor.selection || tensor.reshaped)) {
    const Tensor& input = graph.tensor(producer->inputs[0]);
    if (input.shape && !input.bounded && (graph.ranges.empty() || !tensor.bounded) && !tensor.regroups) {
      const Traced before = trace(producer->inputs[0], depth - 1);
      if (const auto after = before.arrangement.after(tensor, *input.shape)) return {before.root, *after};
    }
  }
  return {{value, shape(value)}, {Strided::dense(shape(value))}};
}

std::optional<Traced> LayerContext::reordered_rows(const std::string& value, std::int64_t row) const {
  Traced traced = trace(value);
  if (!outputs.contains(traced.root.value) || traced.arrangement.view.is_dense() ||
      !traced.arrangement.only_reorders_rows(product(traced.root.shape), row))
    return std::nullopt;
  return traced;
}

bool Layer::takes_slices() const {
  const std::string_view op = operation->op();
  return op == "conv2d" || op == "conv_transpose" || op == "pool2d" || op == "scale" || op == "concat";
}

Operand arranged_as(std::string value, const Arrangement& arrangement) {
  return {std::move(value), arrangement.view.shape, arrangement.view.memory_order()};
}

Layer LayerContext::plain_layer(OperationPtr operation, std::map<std::string, Operand> inputs,
                                Operand output) const {
  return {std::move(operation), &node, &node, std::move(inputs), std::move(output)};
}

Operand channels_last(std::string value, const Shape& shape) {
  Shape order(shape.size());
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  return {std::move(value), shape, order};
}

Layers::Layers(const Graph& graph, const ModelOptions& options)
    : fusion_(graph, options.forms.avoids_copies) {
  // Siblings need all constants computed first, and an If's branches may read more than constants.
  merges_siblings_ =
      options.forms.merges_siblings && std::ranges::none_of(graph.nodes, [&](const Node& node) {
        return node.op == "If" && graph.is_folded(node);
      });
  for (const Node& node : graph.nodes) {
    if (graph.is_folded(node) || covers(node)) continue;
    try {
      add({node, graph, fusion_, options, outputs_});
    } catch (const NotTunable& refusal) {
      left_out_.emplace_back(&node, refusal.reason);
    } catch (const Mismatch& mismatch) {
      left_out_.emplace_back(&node, mismatch.what());
    } catch (const std::out_of_range&) {
      left_out_.emplace_back(&node, "an operand has too few axes or values");
    } catch (const InputError& error) {
      // The other layers are worth tuning without this one, unless it is the user's own option that is at
      // fault.
      if (node.op == "Conv" || (node.op == "NonMaxSuppression" && !options.nms_data.empty()))
        throw input_error("{}: {}", node.describe(), error.what());
      left_out_.emplace_back(&node, error.what());
    }
  }
  if (layers_.empty() || !options.forms.avoids_copies) return;
  const LayerContext context{*layers_.front().first, graph, fusion_, options, outputs_};
  homes_ = find_homes(layers_, context);
  chains_ = fuse_chains(layers_, homes_, context);
}

std::optional<Layer> any_layer(const LayerContext& context) {
  for (const auto make :
       {convolution_layer, matmul_layer, attention_layer, pool_layer, row_layer, nms_layer}) {
    if (std::optional<Layer> layer = make(context)) return layer;
  }
  return std::nullopt;
}

void Layers::add(const LayerContext& context) {
  std::optional<Layer> found = any_layer(context);
  if (!found) return;
  found->nodes = fusion_.absorb(context.node);
  Layer& layer =
      layers_.emplace_back(merges_siblings_ ? with_siblings(std::move(*found), context) : std::move(*found));
  layer.operation = operations_.try_emplace(layer.operation->workload(), layer.operation).first->second;
  if (layer.kind == Layer::Kind::Siblings) {
    for (std::size_t part = 0; Traced & traced : sibling_outputs(layer))
      outputs_[layer.parts[part++].output.value] = std::move(traced);
  } else if (!layer.output.shape.empty()) {
    outputs_[layer.output.value] = {layer.output,
                                    Arrangement::stored(layer.output.shape, layer.output.order)};
  }
}

const Home* Layers::home_of(const std::string& value) const {
  const auto home = homes_.find(value);
  return home != homes_.end() ? &home->second : nullptr;
}

}  // namespace kernfit
