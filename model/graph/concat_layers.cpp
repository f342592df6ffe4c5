// Pointwise layers that read two tensors side by side: see kernels/ops/chain/concat.h.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "kernels/ops/chain/chain.h"
#include "kernels/ops/chain/concat.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "model/graph/layer.h"

namespace kernfit {
namespace {

using Kind = Epilogue::Kind;

/// Null unless it is a 1 by 1 convolution without padding, and with one stride down and across.
const Conv2d* projection_of(const Layer& layer) {
  const Conv2d* conv = layer.operation->shape<Conv2d>();
  const bool projects = conv != nullptr && conv->groups * conv->r * conv->s == 1 &&
                        conv->stride_y == conv->stride_x &&
                        conv->pad_top + conv->pad_left + conv->pad_bottom + conv->pad_right == 0;
  return projects ? conv : nullptr;
}

bool is_in_place(const std::string& part, const Node& concat, const Homes& homes,
                 const LayerContext& context) {
  const auto home = homes.find(context.trace(part).root.value);
  const auto whole = homes.find(concat.outputs[0]);
  return home != homes.end() && whole != homes.end() && home->second.buffer == whole->second.buffer;
}

}  // namespace

OperationPtr summed_operation(const Layer& shortcut, const Layer& last) {
  const Conv2d* first = projection_of(last);
  const Conv2d* second = projection_of(shortcut);
  if (first == nullptr || second == nullptr || first->math.dtype != second->math.dtype ||
      first->math.accumulate_f16 != second->math.accumulate_f16 || size_of(second->math.output_type()) == 1)
    return nullptr;
  const auto after_bias = [](const Epilogue& epilogue) {
    return std::span(epilogue.steps).subspan(epilogue.starts_with_bias() ? 1 : 0);
  };
  const std::span<const Epilogue::Step> steps = after_bias(first->math.epilogue);
  const std::int64_t channels = first->c + second->c;
  if (!after_bias(second->math.epilogue).empty() || steps.empty() || steps.front().kind != Kind::Add ||
      channels > (is_integer(first->math.dtype) ? kLongestIntegerSum : kLargestSide) ||
      product({std::max(first->pixels(), first->k), channels}) > kMostElements)
    return nullptr;

  Conv2d both{{.h = first->p(), .w = first->q()}, first->n, channels, first->k, 1, first->math};
  both.math.residual.reset();
  both.math.epilogue.steps.assign(steps.begin(), steps.end());
  both.math.epilogue.steps.front() = {Kind::Bias};
  const auto part = [](const Conv2d& conv) {
    return gemm::ConcatLoader::Part{conv.c, conv.h, conv.w, conv.stride_y};
  };
  return make_chain(
      {make_concat({first->n, {part(*first), part(*second)}, first->math.dtype}), make_conv2d(both)});
}

bool have_like_sums(const Layer& shortcut, const Layer& last, const Graph& graph) {
  if (!shortcut.scaling.input || !last.scaling.input) return !shortcut.scaling.input && !last.scaling.input;
  const auto scales_of = [&](const Layer& layer) {
    if (!layer.affine.empty()) return std::vector<double>();
    auto scales = known_numbers(graph.tensor(layer.scaling.weight_scales)).value_or(std::vector<double>());
    for (double& scale : scales) scale *= layer.scaling.input.value_or(Quantization()).scale;
    return scales;
  };
  // Each factor has been rounded to FP32.
  const auto is_alike = [](double one, double other) { return std::abs(one - other) <= 0x1p-22 * one; };
  const std::vector<double> scales = scales_of(last);
  return !scales.empty() && std::ranges::equal(scales, scales_of(shortcut), is_alike);
}

std::optional<Layer> concat_before(const Layer& layer, const Homes& homes, const LayerContext& context) {
  const Conv2d* conv = layer.operation->shape<Conv2d>();
  const Node* node = conv != nullptr && conv->is_pointwise() &&
                             context.fusion.connections().readers(layer.first->inputs[0]).size() == 1
                         ? context.fusion.sole_producer(layer.scaling.input ? layer.inputs.at("input").value
                                                                            : layer.first->inputs[0])
                         : nullptr;
  if (node == nullptr || node->op != "Concat" || node->inputs.size() != 2) return std::nullopt;

  Concat concat{.n = conv->n, .dtype = layer.input_type()};
  Layer made{.first = node, .last = node, .output = {node->outputs[0]}};
  bool saves_a_copy = false;
  for (std::size_t i = 0; i < 2; ++i) {
    std::string source = node->inputs[i];
    Shape shape = context.graph.tensor(source).shape.value_or(Shape{});
    if (shape.size() != 4 || shape[1] < 1 || shape[1] >= conv->c) return std::nullopt;
    saves_a_copy |= !is_in_place(source, *node, homes, context);
    const Node* resize = context.fusion.sole_producer(source);
    const std::int64_t factor =
        resize != nullptr ? std::max<std::int64_t>(upsampling_of(*resize, context.graph, shape), 1) : 1;
    if (factor > 1) {
      made.nodes.push_back(resize);
      source = resize->inputs[0];
      shape = context.shape(source);
    }
    concat.parts.at(i) = {shape[1], shape[2], shape[3], 1, factor};
    made.inputs[i == 0 ? "input" : "second"] = channels_last(source, shape);
  }
  if (!saves_a_copy || concat.c() != conv->c) return std::nullopt;
  made.nodes.push_back(node);
  made.operation = make_concat(concat);
  return made;
}

}  // namespace kernfit
