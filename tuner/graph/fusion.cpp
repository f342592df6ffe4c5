#include "tuner/graph/fusion.h"

#include <algorithm>
#include <cmath>

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

constexpr double kUnbounded = 3e38;

std::optional<double> clip_bound(const Node& node, const Graph& graph, std::size_t input) {
  if (!node.has_input(input))
    return input == 1 ? node.number("min", -kUnbounded) : node.number("max", kUnbounded);
  const auto& values = graph.tensor(node.inputs[input]).values;
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

}  // namespace

Fusion::Fusion(const Graph& graph) : graph_(graph) { note_reads(graph, false); }

void Fusion::note_reads(const Graph& graph, bool from_subgraph) {
  for (const std::string& output : graph.outputs) readers_[output].push_back(nullptr);
  for (const Node& node : graph.nodes) {
    // Asking for a value's shape does not need the value.
    if (node.op == "Shape" || node.op == "Size") continue;
    for (const std::string& input : node.inputs) readers_[input].push_back(from_subgraph ? nullptr : &node);
    for (const auto& attribute : node.attributes) {
      if (attribute.second.graph) note_reads(*attribute.second.graph, true);
    }
  }
}

const std::vector<const Node*>& Fusion::readers_of(const std::string& value) const {
  static const std::vector<const Node*> none;
  const auto found = readers_.find(value);
  if (found == readers_.end()) return none;
  const auto is_free = [&](const Node* node) {
    return node != nullptr && node->outputs.size() == 1 && !is_absorbed(*node);
  };
  return std::ranges::all_of(found->second, is_free) ? found->second : none;
}

bool Fusion::is_per_channel_constant(const std::string& name, const Shape& output) const {
  const Tensor& tensor = graph_.tensor(name);
  if (!tensor.constant || !tensor.shape || tensor.shape->size() > output.size()) return false;
  std::size_t axis = output.size() - tensor.shape->size();
  for (const std::int64_t size : *tensor.shape) {
    if (size != 1 && (axis != 1 || size != output[1])) return false;
    ++axis;
  }
  return true;
}

std::optional<Epilogue::Step> Fusion::activation_of(const Node& node) const {
  static const std::map<std::string, Kind> plain = {
      {"Relu", Kind::Relu}, {"Sigmoid", Kind::Sigmoid}, {"HardSwish", Kind::HardSwish}, {"Tanh", Kind::Tanh}};
  if (const auto found = plain.find(node.op); found != plain.end()) return {{found->second}};
  if (node.op == "Gelu" && node.text("approximate", "none") == "none") return {{Kind::Gelu}};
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

bool Fusion::absorb_single(const Node& node, const std::string& value, bool constant_weights,
                           Epilogue& epilogue) const {
  const std::optional<Shape>& shape = graph_.tensor(value).shape;
  const bool is_first = node.inputs.front() == value;
  if (!shape) return false;
  if (node.op == "Identity") return true;
  if (const auto activation = activation_of(node); activation && is_first) {
    epilogue.steps.push_back(*activation);
    return true;
  }
  // While the result is still affine in the sums, a scale folds into the weights and a shift into the bias.
  const bool affine = constant_weights && epilogue.steps.size() == (epilogue.starts_with_bias() ? 1 : 0);
  if (node.op == "BatchNormalization") {
    const auto is_constant = [&](const std::string& name) { return graph_.tensor(name).constant; };
    if (!affine || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) return false;
    epilogue.steps = {{Kind::Bias}};
    return true;
  }
  if (node.inputs.size() != 2) return false;
  const std::string& other = node.inputs[is_first ? 1 : 0];
  if (affine && is_per_channel_constant(other, *shape)) {
    if (node.op == "Mul" || (node.op == "Div" && is_first)) return true;
    if (node.op != "Add" && node.op != "Sub") return false;
    epilogue.steps = {{Kind::Bias}};
    return true;
  }
  if ((node.op != "Add" && node.op != "Sum") || epilogue.has(Kind::Add) ||
      graph_.tensor(other).shape != shape)
    return false;
  epilogue.steps.push_back({Kind::Add});
  return true;
}

/// x * sigmoid(x) and x * hardsigmoid(x), as exporters write SiLU and hard swish. Gives the Mul.
const Node* Fusion::absorb_gate(const std::string& value, Epilogue& epilogue) {
  const Node& gate = *readers_of(value).front();
  const Node& product = *readers_of(value).back();
  const auto activation = activation_of(gate);
  if (!activation || (activation->kind != Kind::Sigmoid && activation->kind != Kind::HardSigmoid) ||
      product.op != "Mul" || readers_of(gate.outputs.front()) != std::vector{&product}) {
    return nullptr;
  }
  epilogue.steps.push_back({activation->kind == Kind::Sigmoid ? Kind::Silu : Kind::HardSwish});
  absorbed_.insert(&gate);
  return &product;
}

Epilogue Fusion::absorb_after(const Node& layer) {
  Epilogue epilogue;
  if (layer.has_input(2)) epilogue.steps.push_back({Kind::Bias});
  const bool constant_weights = graph_.tensor(layer.inputs[1]).constant &&
                                (!layer.has_input(2) || graph_.tensor(layer.inputs[2]).constant);
  for (const Node* last = &layer; last != nullptr;) {
    absorbed_.insert(last);
    if (epilogue.steps.size() == Epilogue::kMaxSteps) break;
    const std::string& value = last->outputs.front();
    const std::vector<const Node*>& readers = readers_of(value);
    if (readers.size() == 1 && absorb_single(*readers.front(), value, constant_weights, epilogue)) {
      last = readers.front();
    } else {
      last = readers.size() == 2 ? absorb_gate(value, epilogue) : nullptr;
    }
  }
  return epilogue;
}

}  // namespace kernfit
