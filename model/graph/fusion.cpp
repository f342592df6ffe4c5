#include "model/graph/fusion.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

constexpr double kUnbounded = 3e38;

std::optional<double> clip_bound(const Node& node, const Graph& graph, std::size_t input) {
  if (!node.has_input(input))
    return input == 1 ? node.number("min", -kUnbounded) : node.number("max", kUnbounded);
  return graph.scalar(node.inputs[input]);
}

}  // namespace

const std::vector<const Node*>& Fusion::readers_of(const std::string& value) const {
  static const std::vector<const Node*> none;
  const auto is_free = [&](const Node* node) {
    return node != nullptr && node->outputs.size() == 1 && !is_absorbed(*node);
  };
  return std::ranges::all_of(connections_.readers(value), is_free) ? connections_.readers(value) : none;
}

/// Nothing unless the node's output is the same bytes as `value`, perhaps in another order: any, or that of
/// whole rows of a matrix. A convolution's output is not in its axes' order.
std::optional<Arrangement> Fusion::rearranged(const Node& node, const std::string& value,
                                              const Arrangement& before, std::int64_t row) const {
  if (node.op == "Identity") return before;
  const std::optional<Shape>& shape = graph_.tensor(value).shape;
  if (channels_ == Channels::Second || !shape || graph_.tensor(node.outputs.front()).bounded ||
      node.inputs.front() != value)
    return std::nullopt;
  // Only a product with constant weights is sure to leave a run's rows side by side.
  if (graph_.tensor(node.outputs.front()).regroups &&
      (channel_count_ == 0 || channels_ != Channels::Last || !before.view.is_dense()))
    return std::nullopt;
  const std::optional<Arrangement> after = before.after(graph_.tensor(node.outputs.front()), *shape);
  const std::int64_t elements = product(*shape);
  const std::int64_t kept = channels_ != Channels::Last ? elements : avoids_copies_ ? 1 : row;
  return after && after->only_reorders_rows(elements, kept) ? after : std::nullopt;
}

std::optional<std::size_t> Fusion::channel_axis(const Shape& shape, const Arrangement& arrangement) const {
  if (channels_ == Channels::Second) return 1;
  const std::optional<Strided> view = arrangement.view.reshaped(shape);
  for (std::size_t axis = shape.size(); view && axis-- > 0;) {
    if (view->strides[axis] == 1 && shape[axis] == channel_count_) return axis;
  }
  const bool has_rows = arrangement.only_reorders_rows(product(shape), channel_count_);
  return has_rows ? std::optional(shape.size() - 1) : std::nullopt;
}

bool Fusion::is_per_channel_constant(const std::string& name, const Shape& output) const {
  const Tensor& tensor = graph_.tensor(name);
  if (!tensor.constant || !tensor.shape || tensor.shape->size() > output.size()) return false;
  std::size_t axis = output.size() - tensor.shape->size();
  for (const std::int64_t size : *tensor.shape) {
    if (size != 1 && (axis != channel_axis_ || size != channel_count_)) return false;
    if (size != 1 && size != output[axis]) return false;
    ++axis;
  }
  return true;
}

std::optional<Epilogue::Step> Fusion::activation_of(const Node& node) const {
  static const std::map<std::string, Kind> plain = {
      {"Relu", Kind::Relu}, {"Sigmoid", Kind::Sigmoid}, {"HardSwish", Kind::HardSwish}, {"Tanh", Kind::Tanh}};
  if (const auto found = plain.find(node.op); found != plain.end()) return {{found->second}};
  if (node.op == "Gelu") return {{node.text("approximate", "none") == "none" ? Kind::Gelu : Kind::GeluTanh}};
  if (const double slope = node.number("alpha", 0.01); node.op == "LeakyRelu" && std::abs(slope) <= 1) {
    return {{Kind::LeakyRelu, static_cast<float>(slope)}};
  }
  if (node.op == "HardSigmoid" && std::abs(node.number("alpha", 0.2) - 1.0 / 6) < 1e-6 &&
      node.number("beta", 0.5) == 0.5) {
    return {{Kind::HardSigmoid}};
  }
  if (node.op == "Clip" && clip_bound(node, graph_, 1) == 0) {
    const std::optional<double> most = clip_bound(node, graph_, 2);
    if (most == 6) return {{Kind::Relu6}};
    if (most >= kUnbounded) return {{Kind::Relu}};
  }
  return std::nullopt;
}

/// While the result is still affine in the accumulators, a scale folds into the weights and a shift into the
/// bias.
bool Fusion::fold_affine(const Node& node, const std::string& value, Fused& fused) const {
  const Shape shape = graph_.tensor(value).shape.value_or(Shape{});
  const bool is_first = node.inputs.front() == value;
  if (channels_ == Channels::None || channel_count_ == 0 ||
      fused.epilogue.steps.size() != (fused.epilogue.starts_with_bias() ? 1 : 0))
    return false;
  const bool shifts = node.op == "Add" || node.op == "Sub" || node.op == "BatchNormalization";
  if (node.op == "BatchNormalization") {
    const auto is_vector = [&](const std::string& name) {
      return graph_.tensor(name).constant && graph_.tensor(name).shape == Shape{channel_count_};
    };
    const bool on_channels = channel_axis_ == 1 && shape.size() > 1 && shape[1] == channel_count_;
    // Before opset 14, further outputs mean training mode.
    if (!on_channels || node.inputs.size() != 5 || node.outputs.size() != 1 ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_vector))
      return false;
  } else if (node.inputs.size() != 2 || !(shifts || node.op == "Mul" || (node.op == "Div" && is_first)) ||
             !is_per_channel_constant(node.inputs[is_first ? 1 : 0], shape)) {
    return false;
  }
  if (shifts) fused.epilogue.steps = {{Kind::Bias}};
  fused.affine.push_back(&node);
  return true;
}

bool Fusion::fuse_single(const Node& node, const std::string& value, Fused& fused) const {
  const std::optional<Shape>& shape = graph_.tensor(value).shape;
  const bool is_first = node.inputs.front() == value;
  const Tensor& output = graph_.tensor(node.outputs.front());
  if (!shape || output.shape != shape || output.extents != graph_.tensor(value).extents) return false;
  if (const auto activation = activation_of(node); activation && is_first) {
    fused.epilogue.steps.push_back(*activation);
    return true;
  }
  if (fold_affine(node, value, fused)) return true;
  if (node.inputs.size() != 2) return false;
  const std::string& other = node.inputs[is_first ? 1 : 0];
  if (const auto number = graph_.scalar(other);
      number && (node.op == "Mul" || (node.op == "Div" && is_first))) {
    const auto factor = static_cast<float>(node.op == "Mul" ? *number : 1 / *number);
    if (!(std::abs(factor) * fused.epilogue.gain() <= Epilogue::kLargestGain)) return false;
    fused.epilogue.steps.push_back({Kind::Scale, factor});
    return true;
  }
  // Only another layer's output is sure to be in the layer's type and layout already.
  const bool gates = avoids_copies_ && node.op == "Mul" && outputs_.contains(other);
  if ((node.op != "Add" && node.op != "Sum" && !gates) || fused.epilogue.has_residual() ||
      graph_.tensor(other).shape != shape || graph_.tensor(other).bounded)
    return false;
  fused.epilogue.steps.push_back({gates ? Kind::Multiply : Kind::Add});
  fused.residual = other;
  return true;
}

/// x * sigmoid(x) and x * hardsigmoid(x), as exporters write SiLU and hard swish. Gives the Mul.
const Node* Fusion::fuse_gate(const std::string& value, Epilogue& epilogue) {
  const Node& gate = *readers_of(value).front();
  const Node& product = *readers_of(value).back();
  const auto activation = activation_of(gate);
  if (!activation || (activation->kind != Kind::Sigmoid && activation->kind != Kind::HardSigmoid) ||
      product.op != "Mul" || readers_of(gate.outputs.front()) != std::vector{&product}) {
    return nullptr;
  }
  epilogue.steps.push_back({activation->kind == Kind::Sigmoid ? Kind::Silu : Kind::HardSwish});
  chain_.push_back(&gate);
  return &product;
}

Fused Fusion::fuse_after(const Node& layer, const Epilogue& start, Channels channels,
                         std::optional<Arrangement> arrangement) {
  const Shape output = graph_.tensor(layer.outputs.front()).shape.value_or(Shape{});
  const bool constant_weights = graph_.tensor(layer.inputs[1]).constant &&
                                (!layer.has_input(2) || graph_.tensor(layer.inputs[2]).constant);
  channels_ = channels;
  channel_count_ = !constant_weights || output.empty()
                       ? 0
                       : output.at(channels == Channels::Second ? 1 : output.size() - 1);
  chain_ = {&layer};
  Arrangement reached = std::move(arrangement).value_or(Arrangement{Strided::dense(output)});
  Fused fused{.epilogue = start, .last = &layer, .arrangement = reached};
  while (fused.epilogue.steps.size() < Epilogue::kMaxSteps) {
    const std::string& value = chain_.back()->outputs.front();
    const std::vector<const Node*>& readers = readers_of(value);
    const Node* next = readers.size() == 1 ? readers.front() : nullptr;
    if (const auto after = next != nullptr
                               ? rearranged(*next, value, reached, output.empty() ? 1 : output.back())
                               : std::nullopt) {
      reached = *after;
      chain_.push_back(next);
      continue;
    }
    channel_axis_ = channel_axis(graph_.tensor(value).shape.value_or(Shape{}), reached);
    if (next == nullptr || !fuse_single(*next, value, fused))
      next = readers.size() == 2 ? fuse_gate(value, fused.epilogue) : nullptr;
    if (next == nullptr) break;
    chain_.push_back(fused.last = next);
    fused.arrangement = reached;
  }
  // Changes of shape are taken only on the way to something else.
  chain_.erase(std::ranges::find(chain_, fused.last) + 1, chain_.end());
  return fused;
}

std::optional<Quantization> Fusion::fuse_quantization(Fused& fused) {
  const std::vector<const Node*>& readers = readers_of(fused.last->outputs.front());
  if (readers.size() != 1 || readers.front()->op != "QuantizeLinear") return std::nullopt;
  const std::optional<Quantization> quantization = quantization_of(*readers.front(), graph_);
  if (quantization) chain_.push_back(fused.last = readers.front());
  return quantization;
}

std::vector<const Node*> Fusion::absorb(const Node& layer) {
  absorbed_.insert(&layer);
  if (chain_.empty() || chain_.front() != &layer) return {&layer};
  absorbed_.insert(chain_.begin(), chain_.end());
  outputs_.insert(chain_.back()->outputs.front());
  return chain_;
}

}  // namespace kernfit
