#include "model/lowering/layer_operands.h"

#include <cmath>

#include "core/arithmetic.h"
#include "model/lowering/ranged_layers.h"

namespace kernfit::lowering {
namespace {

void apply(const Node& node, Scope& scope, const Graph& graph, LayerOperands::Affine& affine) {
  const bool on_left = graph.tensor(node.inputs[0]).constant;
  std::vector<HostTensor> operands;
  for (const std::string& input : node.inputs) {
    if (graph.tensor(input).constant)
      operands.push_back(scope.network.evaluate(scope.value_of(input, graph)));
  }
  for (std::size_t channel = 0; channel < affine.scale.size(); ++channel) {
    const auto operand = [&](std::size_t i) {
      return operands[i].at(static_cast<std::int64_t>(channel) % operands[i].elements());
    };
    double scale = 1;
    double shift = 0;
    if (node.op == "BatchNormalization") {
      scale = operand(0) / std::sqrt(operand(3) + node.number("epsilon", 1e-5));
      shift = operand(1) - operand(2) * scale;
    } else if (node.op == "Mul" || node.op == "Div") {
      scale = node.op == "Mul" ? operand(0) : 1 / operand(0);
    } else {
      scale = node.op == "Sub" && on_left ? -1 : 1;
      shift = node.op == "Sub" && !on_left ? -operand(0) : operand(0);
    }
    affine.scale[channel] *= scale;
    affine.shift[channel] = affine.shift[channel] * scale + shift;
  }
}

/// A row of minus infinities would give NaN.
Value with_finite_masks(const Value& scores) {
  constexpr double kLowestHalf = -65504;
  const auto element = [scores](const Index& place) {
    const Expr score = scores.at(place);
    return select(score <= kMaskingScore && score > -HUGE_VAL, kLowestHalf, score);
  };
  return Value::computed(scores.dtype, scores.shape(), element).with(scores.extents);
}

Value with_zeros_around(const Value& value) {
  const auto element = [value](const Index& place) { return if_else(value.has(place), value.at(place), 0); };
  return Value::computed(value.dtype, value.shape(), element, value.cost + 1);
}

Value without_repeats(Value value, const Operand& operand) {
  if (operand.repeats > 1) {
    value.view.shape[1] /= operand.repeats;
    value.view.strides[1] *= operand.repeats;
  }
  return value.permuted(operand.order);
}

}  // namespace

LayerOperands::LayerOperands(Scope& scope, const Layer& layer, const Graph& graph,
                             const RangedWorkload::Keys& keys)
    : scope_(scope), layer_(layer), graph_(graph), keys_(keys) {
  if (layer.affine.empty() || scope.is_dry) return;
  const auto channels = static_cast<std::size_t>(layer.columns());
  affine_ = {std::vector(channels, 1.0), std::vector(channels, 0.0)};
  for (const Node* node : layer.affine) apply(*node, scope, graph, affine_);
}

/// Images and rows are independent, so the layer computes its whole capacity and passes their extents on.
void LayerOperands::carry_extents(const Buffer& buffer, const Value& given) {
  const Node& node = *layer_.first;
  const std::size_t rank = given.shape().size();
  const std::size_t free_axes =
      node.op == "MatMul" ? rank - 1 : static_cast<std::size_t>(node.integer("transA", 0) == 0);
  expect(buffer.name == "input" && given.extents.rbegin()->first < free_axes &&
             graph_.tensor(layer_.output.value).shape.value_or(Shape{}).size() == rank,
         "the size of its {} {}, on another axis than its images or rows{}", buffer.name,
         graph_.ranges.empty() ? "depends on the data" : "varies",
         graph_.ranges.empty() ? "" : "; --also-shape adds a fixed size");
  extents_ = given.extents;
}

/// Every constant weight and bias has its channels outermost.
HostTensor LayerOperands::folded(const Buffer& buffer, const Operand& operand,
                                 const HostTensor& source) const {
  const bool is_affine = !affine_.scale.empty();
  if (!is_affine && operand.factor == 1) return source.as(storage_type(buffer.dtype));
  HostTensor result{storage_type(buffer.dtype), source.shape};
  const std::int64_t count = source.elements();
  for (std::int64_t i = 0; i < count; ++i) {
    const auto channel = static_cast<std::size_t>(i * std::ssize(affine_.scale) / count);
    const double value = source.at(i) * operand.factor;
    result.append(is_affine
                      ? value * affine_.scale[channel] + (buffer.name == "bias" ? affine_.shift[channel] : 0)
                      : value);
  }
  return result;
}

/// An attention's mask is the only operand with a range that may be broadcast.
Value LayerOperands::in_ranges(const Buffer& buffer, const Operand& operand, const Value& given) {
  const bool whole = product(given.shape()) == product(operand.shape);
  if (buffer.name == "mask") {
    RangedShape sizes(operand.shape.begin(), operand.shape.end());
    const bool is_padding = layer_.first->integer("padding", 0) != 0;
    for (const auto& [axis, key] : {std::pair{0U, is_padding ? "b" : "bias"}, {2U, "s"}, {3U, "kv"}}) {
      if (!keys_.contains(key) || sizes[axis] == 1) continue;
      const Extent& extent = keys_.at(key);
      sizes[axis] = (extent * sizes[axis]).over(extent.at(most_of(graph_.ranges))).value_or(0);
    }
    Shape shape = given.shape();
    if (shape[0] * shape[1] == operand.shape[0] * operand.shape[1])
      std::copy_n(operand.shape.begin(), 2, shape.begin());
    return given.reshaped(shape).broadcast_to(operand.shape).with(extents_from(sizes));
  }
  if (given.extents.empty())
    return without_repeats(whole ? given.reshaped(operand.shape) : given.broadcast_to(operand.shape),
                           operand);
  if (operand.order.empty() && operand.repeats == 1) return given;
  const std::optional<RangedShape> sizes =
      regrouped(scope_.network.ranged_shape(given), operand.shape, graph_.ranges);
  expect(whole && sizes, "its {} has ranges of sizes on axes that it takes as one", buffer.name);
  return without_repeats(given.reshaped(operand.shape).with(extents_from(sizes.value_or(RangedShape()))),
                         operand);
}

/// The operand with its axes in the buffer's order.
Value LayerOperands::arranged(const Buffer& buffer, const Operand& operand) {
  const Shape shape = graph_.tensor(operand.value).shape.value_or(Shape{});
  expect(product(shape) == product(operand.shape) || buffer.name == "mask" ||
             broadcast(shape, operand.shape) == operand.shape,
         "its {} is too large", buffer.name);
  Value given =
      operand.value.empty() ? Value::filled(DType::F32, {}, 1) : scope_.value_of(operand.value, graph_);
  if (!keys_.empty()) return in_ranges(buffer, operand, given);
  if (!given.extents.empty() && graph_.tensor(layer_.output.value).bounded) carry_extents(buffer, given);
  if (scope_.network.has_ranges(given)) given = with_zeros_around(given);
  const bool whole = product(given.shape()) == product(operand.shape);
  Value value = whole ? given.reshaped(operand.shape) : given.broadcast_to(operand.shape);
  if (given.shape() == operand.shape) value.extents = given.extents;
  return without_repeats(value, operand);
}

Value LayerOperands::stored(const Buffer& buffer, const Value& value) {
  const bool may_be_slice =
      scope_.takes_slices && layer_.takes_slices() &&
      (buffer.name == "input" || buffer.name == "second" || buffer.name == "residual") &&
      !value.shape().empty() && value.shape().back() == buffer.shape.back();
  const DType dtype = storage_type(buffer.dtype);
  if (!keys_.empty()) return scope_.network.packed(value, dtype, may_be_slice);
  return may_be_slice ? scope_.network.dense_or_slice(value, dtype) : scope_.network.dense(value, dtype);
}

/// Unsigned ones are symmetric about 128, and become signed.
HostTensor LayerOperands::weights_of_8_bits() {
  HostTensor weights = scope_.network.evaluate(arranged({"weight"}, layer_.inputs.at("weight")));
  if (weights.dtype != DType::U8) return weights;
  weights.dtype = DType::I8;
  for (char& weight : weights.bytes) weight = static_cast<char>(weight ^ 0x80);
  return weights;
}

Scales LayerOperands::scales() {
  const Scaling& scaling = layer_.scaling;
  const Quantization output = scaling.output.value_or(Quantization());
  const Quantization residual = scaling.residual.value_or(Quantization());
  Scales all{1 / output.scale, output.zero_point, residual.scale, residual.zero_point,
             constant({"bias"}).numbers()};
  all.scale.assign(all.bias.size(), 1);
  if (!scaling.input) return all;

  const HostTensor of_weights = scope_.network.evaluate(scope_.value_of(scaling.weight_scales, graph_));
  const HostTensor weights =
      scaling.input->zero_point != 0 ? weights_of_8_bits() : HostTensor{DType::I8, {0}};
  const std::int64_t length = weights.elements() / std::ssize(all.bias);
  for (std::size_t channel = 0; channel < all.bias.size(); ++channel) {
    const auto row = static_cast<std::int64_t>(channel);
    const double scale = all.scale[channel] =
        scaling.input->scale * of_weights.at(row % of_weights.elements()) *
        layer_.inputs.at("weight").factor * (affine_.scale.empty() ? 1 : affine_.scale[channel]);
    // The input's zero point adds the same to every sum of a channel.
    for (std::int64_t i = 0; i < length; ++i)
      all.bias[channel] -= scale * scaling.input->zero_point * weights.at(row * length + i);
  }
  return all;
}

HostTensor LayerOperands::constant(const Buffer& buffer) {
  if (buffer.name == "weight" && layer_.scaling.input) return weights_of_8_bits();
  const Operand& operand = layer_.inputs.at(buffer.name);
  return folded(buffer, operand, scope_.network.evaluate(arranged(buffer, operand)));
}

Value LayerOperands::input(const Buffer& buffer) {
  if (buffer.name == "scales")
    return scope_.is_dry
               ? scope_.network.add_storage(Network::Storage::Kind::Constant, DType::F32, buffer.shape)
               : scope_.network.add_constant(scales().tensor());
  const Operand& operand = layer_.inputs.at(buffer.name);
  scope_.name_nodes({&operand.value, 1});
  if (layer_.operation->op() == "nms") {
    const Value given = scope_.value_of(operand.value, graph_);
    return scope_.network.packed(nms_operand(scope_.network, given, operand.shape, buffer.name == "scores"),
                                 DType::F32);
  }
  if (const auto made = scope_.buffers.find(operand.value); made != scope_.buffers.end()) {
    const auto& [output, value] = made->second;
    if (output.shape == operand.shape && output.order == operand.order && operand.factor == 1 &&
        operand.repeats == 1)
      return stored(buffer, value);
  }
  const bool is_constant = operand.value.empty() || graph_.tensor(operand.value).constant;
  if (is_constant && !scope_.is_dry && (buffer.name == "weight" || buffer.name == "bias"))
    return scope_.network.add_constant(constant(buffer));
  Value value = arranged(buffer, operand);
  if (operand.factor != 1) {
    value = Value::computed(value.dtype, value.shape(), [value, factor = operand.factor](const Index& place) {
              return value.at(place) * factor;
            }).with(value.extents);
  }
  const bool may_be_masked =
      layer_.first->op == "Softmax" || (buffer.name == "residual" && layer_.first->op == "MatMul" &&
                                        !graph_.tensor(layer_.first->inputs[1]).constant);
  if (may_be_masked && buffer.dtype == DType::F16 &&
      (value.stored != DType::F16 || (value.formula && value.formula->packing.empty())))
    return scope_.network.compute_packed(with_finite_masks(value), DType::F16);
  Value result = stored(buffer, value);
  if (is_constant || operand.factor != 1 || operand.repeats != 1 || graph_.tensor(operand.value).bounded ||
      (!graph_.ranges.empty() && (keys_.empty() || buffer.name == "mask")))
    return result;
  // Later readers take what has been computed.
  const Value given = scope_.value_of(operand.value, graph_);
  if (given.formula && given.formula->packing.empty() && product(given.shape()) == product(operand.shape)) {
    scope_.values[operand.value] =
        result.permuted(inverse(operand.order)).reshaped(given.shape()).with(given.extents);
    scope_.pending_nodes.erase(operand.value);
  }
  return result;
}

Value LayerOperands::as_in_model(const Value& stored) const {
  const Operand& output = layer_.output;
  const Tensor& tensor = graph_.tensor(output.value);
  const Shape shape = tensor.shape.value_or(output.shape);
  expect(product(shape) == product(output.shape), "its output's shape does not follow from its inputs");
  Value value =
      stored
          .reshaped(output.order.empty() ? output.shape
                                         : Strided::dense(output.shape).permuted(output.order).shape)
          .permuted(inverse(output.order))
          .reshaped(shape);
  value.dtype = dtype_of(tensor.type).value_or(DType::F32);
  if (const std::optional<Quantization> input = layer_.scaling.input; input && layer_.is_unscaled_mean()) {
    value = Value::computed(value.dtype, shape, [value, from = *input](const Index& place) {
      return (value.at(place) - from.zero_point) * from.scale;
    });
  }
  return value.with(tensor.extents.empty() ? extents_ : extents_from(tensor.sizes()));
}

}  // namespace kernfit::lowering
