// Gives a tuned layer its buffers.

#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/ops/operation.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

using Kind = Network::Storage::Kind;

/// What the folded nodes make of each channel: x * scale + shift.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

void apply(const Node& node, Scope& scope, const Graph& graph, Affine& affine) {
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
  return Value::computed(scores.dtype, scores.shape(), element);
}

class LayerBinder {
 public:
  LayerBinder(Scope& scope, const Layer& layer, const Graph& graph)
      : scope_(scope), layer_(layer), graph_(graph), plan_(layer.operation->program().plan) {
    if (layer.affine.empty() || scope.is_dry) return;
    const auto channels = static_cast<std::size_t>(plan_.buffers.back().shape.back());
    affine_ = {std::vector(channels, 1.0), std::vector(channels, 0.0)};
    for (const Node* node : layer.affine) apply(*node, scope, graph, affine_);
  }

  void bind() {
    Network::Job job{scope_.network.current_name, layer_.operation};
    std::map<std::string, Value> outputs;
    for (const Buffer& buffer : plan_.buffers) {
      const bool is_output = buffer.role == BufferRole::Output;
      const Value value =
          is_output ? scope_.network.add_storage(Kind::Activation, storage_type(buffer.dtype), buffer.shape)
                    : input(buffer);
      if (is_output) outputs[buffer.name] = value;
      job.buffers[buffer.name] = Network::place_of(value);
    }
    if (is_nms() && plan_.scalar("max_boxes") != nullptr) limit_boxes(job);
    scope_.network.jobs.push_back(std::move(job));
    if (outputs.contains("output") && extents_.empty())
      scope_.buffers[layer_.output.value] = {layer_.output, outputs["output"]};
    scope_.values[layer_.output.value] = is_nms() ? selected_rows(outputs["selected"], outputs["counts"])
                                                  : as_in_model(outputs["output"]).with(extents_);
  }

 private:
  [[nodiscard]] bool is_nms() const { return layer_.operation->op() == "nms"; }

  /// Detectors keep the first few rows, so the scan can stop there. The workload stays the one that logs
  /// hold.
  void limit_boxes(Network::Job& job) const {
    std::uint32_t most = 0;
    std::memcpy(&most, plan_.scalar("max_boxes")->bytes().data(), sizeof most);
    job.scalars["max_boxes"] =
        static_cast<std::uint32_t>(std::min<std::int64_t>(most, nms_rows_used(layer_.output.value, graph_)));
  }

  /// Images and rows are independent, so the layer computes its whole capacity and passes their extents on.
  void carry_extents(const Buffer& buffer, const Value& given) {
    const Node& node = *layer_.first;
    const std::size_t rank = given.shape().size();
    const std::size_t free_axes =
        node.op == "MatMul" ? rank - 1 : static_cast<std::size_t>(node.integer("transA", 0) == 0);
    expect(buffer.name == "input" && given.extents.rbegin()->first < free_axes &&
               graph_.tensor(layer_.output.value).shape.value_or(Shape{}).size() == rank,
           "the size of its {} depends on the data, on another axis than its images or rows", buffer.name);
    extents_ = given.extents;
  }

  /// Every constant weight and bias has its channels outermost.
  [[nodiscard]] HostTensor folded(const Buffer& buffer, const Operand& operand,
                                  const HostTensor& source) const {
    const bool is_affine = !affine_.scale.empty();
    if (!is_affine && operand.factor == 1) return source.as(storage_type(buffer.dtype));
    HostTensor result{storage_type(buffer.dtype), source.shape};
    const std::int64_t count = source.elements();
    for (std::int64_t i = 0; i < count; ++i) {
      const auto channel = static_cast<std::size_t>(i * std::ssize(affine_.scale) / count);
      const double value = source.at(i) * operand.factor;
      result.append(is_affine ? value * affine_.scale[channel] +
                                    (buffer.name == "bias" ? affine_.shift[channel] : 0)
                              : value);
    }
    return result;
  }

  Value input(const Buffer& buffer) {
    const Operand& operand = layer_.inputs.at(buffer.name);
    if (is_nms()) {
      const Value given = scope_.value_of(operand.value, graph_);
      return scope_.network.dense(nms_operand(scope_.network, given, operand.shape, buffer.name == "scores"),
                                  DType::F32);
    }
    const Shape shape = graph_.tensor(operand.value).shape.value_or(Shape{});
    expect(product(shape) == product(operand.shape) || broadcast(shape, operand.shape) == operand.shape,
           "its {} is too large", buffer.name);
    if (const auto made = scope_.buffers.find(operand.value); made != scope_.buffers.end()) {
      const auto& [output, stored] = made->second;
      if (output.shape == operand.shape && output.order == operand.order && operand.factor == 1 &&
          operand.repeats == 1)
        return scope_.network.dense(stored, storage_type(buffer.dtype));
    }
    const Value given =
        operand.value.empty() ? Value::filled(DType::F32, {}, 1) : scope_.value_of(operand.value, graph_);
    if (!given.extents.empty()) carry_extents(buffer, given);
    const bool whole = product(given.shape()) == product(operand.shape);
    Value value = whole ? given.reshaped(operand.shape) : given.broadcast_to(operand.shape);
    if (given.shape() == operand.shape) value.extents = given.extents;
    if (operand.repeats > 1) {
      value.view.shape[1] /= operand.repeats;
      value.view.strides[1] *= operand.repeats;
    }
    value = value.permuted(operand.order);
    const bool is_constant = operand.value.empty() || graph_.tensor(operand.value).constant;
    if (is_constant && !scope_.is_dry && (buffer.name == "weight" || buffer.name == "bias"))
      return scope_.network.add_constant(folded(buffer, operand, scope_.network.evaluate(value)));
    if (operand.factor != 1) {
      value = Value::computed(
          value.dtype, value.shape(),
          [value, factor = operand.factor](const Index& place) { return value.at(place) * factor; });
    }
    const bool may_be_masked =
        layer_.first->op == "Softmax" || (buffer.name == "residual" && layer_.first->op == "MatMul" &&
                                          !graph_.tensor(layer_.first->inputs[1]).constant);
    if (may_be_masked && buffer.dtype == DType::F16 && (value.formula || value.stored != DType::F16))
      return scope_.network.compute(with_finite_masks(value), DType::F16);
    Value stored = scope_.network.dense(value, storage_type(buffer.dtype));
    // Later readers take what has been computed.
    if (given.formula && !is_constant && whole && operand.factor == 1 && operand.repeats == 1 &&
        !graph_.tensor(operand.value).bounded)
      scope_.values[operand.value] = stored.permuted(inverse(operand.order)).reshaped(given.shape());
    return stored;
  }

  [[nodiscard]] Value as_in_model(const Value& stored) const {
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
    return value;
  }

  Value selected_rows(const Value& selected, const Value& counts) {
    for (std::size_t input = 2; input < layer_.first->inputs.size(); ++input) {
      expect(!layer_.first->has_input(input) || graph_.scalar(layer_.first->inputs[input]),
             "its maximum and thresholds are only known at run time; give them with --input");
    }
    const std::optional<Shape>& shape = graph_.tensor(layer_.output.value).shape;
    if (!shape) throw Mismatch("its boxes do not suit its scores");
    return nms_rows(scope_.network, selected, counts, *shape);
  }

  Scope& scope_;
  const Layer& layer_;
  const Graph& graph_;
  Plan plan_;
  Affine affine_;
  Extents extents_;
};

}  // namespace

void Scope::lower_layer(const Layer& layer, const Graph& graph) { LayerBinder(*this, layer, graph).bind(); }

}  // namespace kernfit::lowering
