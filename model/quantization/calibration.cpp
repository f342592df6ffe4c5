#include "model/quantization/calibration.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <ranges>

#include "core/text.h"
#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/pool2d/pool2d.h"
#include "model/graph/expansion.h"
#include "model/lowering/lower_model.h"

namespace kernfit {
namespace {

/// The relative error in its input or its weights, in the L2 norm, above which a layer stays in f16.
constexpr double kLargestError = 0.05;
/// With fewer input channels, as in a stem, the kernels for f16 are the faster ones.
constexpr std::int64_t kLeastChannels = 16;

/// Whether the model's file has the node as it stands.
bool is_in_file(const Node& node) {
  return std::ranges::none_of(node.inputs, is_made_up) && std::ranges::none_of(node.outputs, is_made_up);
}

}  // namespace

Calibration::Calibration(Graph graph, ModelOptions options) : graph_(std::move(graph)) {
  options.forms = {.avoids_copies = false, .merges_siblings = false};
  std::vector<std::string> said_later;
  scope_ = lowering::lower_nodes(graph_, options, said_later);
  const Layers layers(graph_, options);
  for (const Layer& layer : layers.all()) {
    const DType dtype = options.dtype_for(*layer.first).value_or(DType::F32);
    if (size_of(dtype) == 1 && layer.operation->flops() > 0) consider(layer, dtype);
  }
  find_shortcuts(layers);
  find_means(layers, options);
}

void Calibration::find_means(const Layers& layers, const ModelOptions& options) {
  std::unordered_map<std::string, const Node*> by_input;
  for (const Layer& layer : layers.all()) {
    const Pool2d* pool = layer.operation->shape<Pool2d>();
    if (pool != nullptr && pool->average && is_in_file(*layer.first) && options.allows_8_bits(*layer.first))
      by_input[layer.first->inputs[0]] = layer.first;
  }
  for (Candidate& layer : candidates_) {
    if (!by_input.contains(layer.output) || layers.connections().readers(layer.output).size() != 1) continue;
    layer.mean = by_input.at(layer.output);
    histograms_[layer.output];
  }
}

void Calibration::find_shortcuts(const Layers& layers) {
  std::unordered_map<std::string, std::pair<const Layer*, Candidate*>> by_output;
  for (const Layer& layer : layers.all()) by_output[layer.output.value].first = &layer;
  for (Candidate& layer : candidates_) by_output[layer.output].second = &layer;
  for (Candidate& layer : candidates_) {
    const Layer& last = *by_output[layer.output].first;
    const auto [first, shortcut] = by_output[layer.residual];
    // Scales in 16 bits are too coarse to give equal products.
    if (shortcut == nullptr || shortcut->dtype != layer.dtype || graph_.tensor(layer.output).type != kFloat ||
        layers.connections().readers(layer.residual).size() != 1 || !first->affine.empty() ||
        !last.affine.empty() || !summed_operation(*first, last))
      continue;
    layer.partner = shortcut->output;
    shortcut->partner = layer.output;
  }
}

void Calibration::consider(const Layer& layer, DType dtype) {
  const Node& node = *layer.first;
  const auto keep = [&](const char* reason) { kept_[reason].push_back(node.describe()); };
  const auto is_constant = [&](std::size_t input) {
    return !node.has_input(input) || graph_.tensor(node.inputs[input]).constant;
  };
  const bool is_conv = node.op == "Conv";
  if ((!is_conv && node.op != "Gemm" && node.op != "MatMul") || !is_in_file(node) || !is_constant(1) ||
      !is_constant(2) || is_constant(0) || graph_.tensor(node.inputs[0]).bounded ||
      (!is_conv && graph_.tensor(node.inputs[1]).shape.value_or(Shape{}).size() != 2))
    return keep("only convolutions and products with a constant matrix are quantised");
  if (is_conv && layer.operation->shape<Conv2d>()->c < kLeastChannels)
    return keep("with so few input channels, f16 is faster");

  Candidate& candidate = candidates_.emplace_back(Candidate{&node, dtype, layer.output.value});
  histograms_[node.inputs[0]];
  // A transformer's residuals have outliers that 8 bits cannot hold.
  if (!is_conv || !layer.inputs.contains("residual")) return;
  const std::string& residual = layer.inputs.at("residual").value;
  const auto adds = std::ranges::find_if(std::views::drop(layer.nodes, 1), [&](const Node* other) {
    return std::ranges::count(other->inputs, residual) > 0;
  });
  if (adds == layer.nodes.end() || !is_in_file(**adds) || graph_.tensor(residual).constant) return;
  std::tie(candidate.residual, candidate.adds) = std::pair(residual, *adds);
  histograms_[residual];
}

std::vector<std::string> Calibration::values() const {
  const auto names = std::views::keys(histograms_);
  return {names.begin(), names.end()};
}

void Calibration::observe(const std::string& value, const HostTensor& elements) {
  if (elements.dtype != DType::F32) return observe(value, elements.as(DType::F32));
  if (!histograms_.at(value).add(elements))
    throw input_error("it gives NaN or an infinity in the value '{}'", printable(value));
  for (Candidate& layer : candidates_) {
    const Node& node = *layer.first;
    if (node.inputs[0] == value)
      layer.moments.add(elements, node.op == "Conv"                ? 1
                                  : node.integer("transA", 0) != 0 ? 0
                                                                   : elements.shape.size() - 1);
  }
}

/// False if that would lose too much.
bool Calibration::quantize_weights(Candidate& layer) {
  const HostTensor given = scope_.network.evaluate(scope_.value_of(layer.first->inputs[1], graph_));
  const std::size_t axis = channel_axis_of_weights(*layer.first);
  auto [weights, error] =
      rounded_weights(given, axis, layer.dtype, least_scales(given, axis, layer.dtype), layer.moments);
  if (!layer.partner.empty()) layer.real_weights = given;
  layer.weights = std::move(weights);
  return error <= kLargestError;
}

Calibration::Shortcuts Calibration::shortcuts_among(const std::vector<const Candidate*>& layers) const {
  const auto input_type = [&](const Candidate& layer) {
    return histograms_.at(layer.first->inputs[0]).fit(layer.dtype).quantization.dtype;
  };
  Shortcuts shortcuts;
  for (const Candidate* layer : layers) {
    if (layer->partner.empty() || layer->partner != layer->residual) continue;
    const auto shortcut = std::ranges::find(layers, layer->partner, &Candidate::output);
    if (shortcut != layers.end() && input_type(**shortcut) == input_type(*layer))
      shortcuts[layer] = *shortcut;
  }
  return shortcuts;
}

/// Rounds both layers' weights again, such that their sums of integers have one scale and can be added.
void Calibration::share_scales(std::array<const Candidate*, 2> pair, QdqPlan& plan) {
  const auto input_scale = [&](const Candidate* layer) {
    return plan.activations.at(layer->first->inputs[0]).quantization.scale;
  };
  std::vector<double> of_sums(static_cast<std::size_t>(pair[0]->real_weights.shape[0]));
  for (const Candidate* layer : pair) {
    std::ranges::transform(
        of_sums, least_scales(layer->real_weights, 0, layer->dtype), of_sums.begin(),
        [&](double shared, double own) { return std::max(shared, own * input_scale(layer)); });
  }
  for (const Candidate* layer : pair) {
    // A channel of zeros needs a scale too.
    const auto scales =
        mapped(of_sums, [&](double shared) { return (shared > 0 ? shared : 1) / input_scale(layer); });
    plan.weights[layer->first->outputs[0]] =
        rounded_weights(layer->real_weights, 0, layer->dtype, scales, layer->moments).weights;
  }
}

/// From the end, since a node that only moves elements takes them in 8 bits if all its readers do.
void Calibration::choose_readers(const std::vector<const Candidate*>& layers, const Shortcuts& shortcuts,
                                 QdqPlan& plan) const {
  std::map<std::string, QdqPlan::Activation>& activations = plan.activations;
  const auto add_reader = [&](const std::string& value, const Node& reader, DType dtype) {
    const DType real = dtype_of(graph_.tensor(value).type).value_or(DType::F32);
    activations.try_emplace(value, QdqPlan::Activation{{dtype}, real})
        .first->second.readers.insert(reader.outputs[0]);
  };
  const Connections connections(graph_);
  const auto is_narrow = [&](const std::string& value) {
    return activations.contains(value) &&
           std::ranges::all_of(connections.readers(value), [&](const Node* reader) {
             return reader != nullptr && activations.at(value).readers.contains(reader->outputs[0]);
           });
  };
  std::unordered_map<const Node*, const Candidate*> by_adding_node;
  for (const Candidate* layer : layers) {
    add_reader(layer->first->inputs[0], *layer->first, layer->dtype);
    by_adding_node[layer->adds] = layer;
    if (layer->mean != nullptr) add_reader(layer->output, *layer->mean, layer->dtype);
  }
  for (const Node& node : std::views::reverse(graph_.nodes)) {
    if (by_adding_node.contains(&node)) {
      const Candidate& layer = *by_adding_node.at(&node);
      if (!shortcuts.contains(&layer) && (is_narrow(layer.output) || activations.contains(layer.residual)))
        add_reader(layer.residual, node, layer.dtype);
    }
    if (moved_inputs(node) == 0 || !is_in_file(node) || graph_.tensor(node.inputs[0]).bounded ||
        !std::ranges::all_of(node.outputs, is_narrow))
      continue;
    for (const std::string& input : std::span(node.inputs).first(moved_inputs(node)))
      add_reader(input, node, activations.at(node.outputs[0]).quantization.dtype);
  }
}

/// What such a node reads and writes shares one scale.
void Calibration::choose_scales(QdqPlan& plan) const {
  std::map<std::string, QdqPlan::Activation>& activations = plan.activations;
  std::map<std::string, std::size_t> numbers;
  for (const auto& entry : activations) numbers.emplace(entry.first, numbers.size());
  boost::disjoint_sets_with_storage<> groups(numbers.size());
  for (const Node& node : graph_.nodes) {
    for (const std::string& input : std::span(node.inputs).first(moved_inputs(node))) {
      if (!activations.contains(input) || !activations.at(input).readers.contains(node.outputs[0])) continue;
      for (const std::string& output : node.outputs) groups.union_set(numbers.at(input), numbers.at(output));
    }
  }
  std::map<std::size_t, Histogram> merged;
  for (const auto& [value, number] : numbers) {
    if (histograms_.contains(value)) merged[groups.find_set(number)].add(histograms_.at(value));
  }
  for (auto& [value, activation] : activations) {
    activation.quantization =
        merged[groups.find_set(numbers.at(value))].fit(activation.quantization.dtype).quantization;
    activation.quantization.scale = stored_scale(activation.quantization.scale, activation.real);
  }
}

std::map<std::string, std::vector<std::string>> Calibration::finish() {
  const std::string reason = fmt::format(
      "8 bits would put an error of over {:.0f}% into the input or the weights", 100 * kLargestError);
  std::vector<Candidate> close;
  for (Candidate& layer : candidates_) {
    if (histograms_.at(layer.first->inputs[0]).fit(layer.dtype).error <= kLargestError &&
        quantize_weights(layer)) {
      close.push_back(std::move(layer));
    } else {
      kept_[reason].push_back(layer.first->describe());
    }
  }
  candidates_ = std::move(close);
  return kept_;
}

QdqPlan Calibration::plan(const std::set<std::string>& excluded) const {
  QdqPlan plan;
  std::vector<const Candidate*> layers;
  for (const Candidate& layer : candidates_) {
    if (excluded.contains(layer.first->describe())) continue;
    layers.push_back(&layer);
    plan.weights[layer.first->outputs[0]] = layer.weights;
  }
  const Shortcuts shortcuts = shortcuts_among(layers);
  choose_readers(layers, shortcuts, plan);
  choose_scales(plan);
  for (const auto& [layer, shortcut] : shortcuts) share_scales({layer, shortcut}, plan);
  return plan;
}

}  // namespace kernfit
