// Fusion's search backwards from a convolution.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "model/graph/fusion.h"

namespace kernfit {

std::int64_t upsampling_of(const Node& node, const Graph& graph, const Shape& output) {
  const Shape input = graph.tensor(node.inputs[0]).shape.value_or(Shape{});
  if (node.op != "Resize" || graph.opset < 11 || node.text("mode", "nearest") != "nearest" ||
      input.size() != 4 || product(input) == 0 ||
      node.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return 1;
  const std::string transform = node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.text("nearest_mode", "round_prefer_floor");
  const bool repeats =
      transform == "asymmetric"
          ? rounding == "floor"
          : (transform == "half_pixel" || transform == "pytorch_half_pixel") && rounding.starts_with("round");
  const std::int64_t factor = output[2] / input[2];
  if (!repeats || output != Shape{input[0], input[1], factor * input[2], factor * input[3]}) return 1;
  if (!node.has_input(2)) return factor;
  // A scale of 2.1 can give the same shape.
  const std::optional<HostTensor>& scales = graph.tensor(node.inputs[2]).values;
  const auto is_whole = [](double scale) { return scale == std::floor(scale); };
  return scales && std::ranges::all_of(scales->numbers(), is_whole) ? factor : 1;
}

const Node* Fusion::sole_producer(const std::string& value) const {
  const Node* node = connections_.producer(value);
  const bool is_free = node != nullptr && node->outputs.size() == 1 && node->has_input(0) &&
                       !is_absorbed(*node) && !graph_.is_folded(*node);
  return is_free && connections_.readers(value).size() == 1 ? node : nullptr;
}

Prologue Fusion::fuse_before(const Node& convolution) {
  Prologue found{convolution.inputs[0]};
  const Shape shape = graph_.tensor(found.source).shape.value_or(Shape{});
  if (shape.size() != 4) return found;
  const auto take = [&](const Node& node, const std::string& input) {
    found.nodes.insert(found.nodes.begin(), &node);
    found.source = input;
    return sole_producer(input);
  };
  const Node* node = sole_producer(found.source);
  for (std::size_t side = 0; side < 2 && node != nullptr && node->op == "Mul" && node->inputs.size() == 2;
       ++side) {
    const Tensor& gate = graph_.tensor(node->inputs[side]);
    if (gate.constant || gate.shape != Shape{shape[0], shape[1], 1, 1} ||
        graph_.tensor(node->inputs[1 - side]).shape != shape)
      continue;
    found.gate = node->inputs[side];
    take(*node, node->inputs[1 - side]);
    return found;
  }

  if (node != nullptr) found.upsample = std::max<std::int64_t>(upsampling_of(*node, graph_, shape), 1);
  if (found.upsample > 1) node = take(*node, node->inputs[0]);
  const std::optional<Epilogue::Step> activation = node != nullptr ? activation_of(*node) : std::nullopt;
  if (activation) node = take(*node, node->inputs[0]);
  channels_ = Channels::Second;
  channel_count_ = shape[1];
  channel_axis_ = 1;
  Fused folded;
  while (node != nullptr) {
    const std::string& input =
        graph_.tensor(node->inputs[0]).constant ? node->inputs.back() : node->inputs[0];
    const Tensor& tensor = graph_.tensor(input);
    if (node->op == "Transpose" && !found.transposes && node->integers("perm") == Shape{0, 3, 1, 2}) {
      found.transposes = true;
      channel_axis_ = 3;
    } else if (!is_floating(tensor.type) || tensor.shape != graph_.tensor(found.source).shape ||
               !fold_affine(*node, input, folded)) {
      break;
    }
    node = take(*node, input);
  }
  // An image of bytes is often transposed before it is converted.
  if (node != nullptr && node->op == "Cast" && graph_.tensor(found.source).type == kFloat) {
    node = take(*node, node->inputs[0]);
    if (node != nullptr && node->op == "Transpose" && !found.transposes &&
        node->integers("perm") == Shape{0, 3, 1, 2}) {
      found.transposes = true;
      take(*node, node->inputs[0]);
    }
  }
  found.affine.assign(folded.affine.rbegin(), folded.affine.rend());
  found.epilogue = folded.epilogue;
  if (activation) found.epilogue.steps.push_back(*activation);
  return found;
}

}  // namespace kernfit
