// Which layers write straight into the buffer of a Concat.

#include <algorithm>
#include <ranges>

#include "core/arithmetic.h"
#include "model/graph/layer.h"

namespace kernfit {
namespace {

class HomeFinder {
 public:
  HomeFinder(const std::vector<Layer>& layers, const LayerContext& context)
      : context_(context), graph_(context.graph) {
    for (const Layer& layer : layers) {
      by_output_[layer.output.value] = &layer;
      for (const Node* node : layer.nodes) by_node_[node] = &layer;
    }
  }

  /// From the end, so that a Concat that is a part of another, or that has the first parts of a later one,
  /// shares its buffer.
  Homes find() && {
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (joins_channels(node) && !place(node)) homes_.erase(node.outputs[0]);
    }
    return std::move(homes_);
  }

 private:
  /// Where a layer's output would start in a Concat, and how many of its channels would then be in place.
  using Coverage = std::map<std::pair<std::int64_t, const Layer*>, std::int64_t>;

  [[nodiscard]] bool joins_channels(const Node& node) const {
    if (node.op != "Concat" || node.inputs.size() < 2 || node.outputs.size() != 1) return false;
    const Tensor& output = graph_.tensor(node.outputs[0]);
    const auto is_whole = [&](const std::string& part) {
      return product(graph_.tensor(part).shape.value_or(Shape{0})) > 0;
    };
    if (!output.shape || output.shape->size() < 3 || output.constant || output.bounded ||
        output.extents.size() > output.extents.count(0) || !std::ranges::all_of(node.inputs, is_whole))
      return false;
    const std::int64_t axis = node.integer("axis", 0);
    const std::int64_t channels = (*output.shape)[1];
    return (axis == 1 || axis == 1 - std::ssize(*output.shape)) && channels < product(*output.shape) &&
           channels <= kLargestSide;
  }

  /// Notes the part, if it is a channel slice of a layer's output that has no home yet.
  void cover(const std::string& part, std::int64_t first_channel, Coverage& coverage) const {
    const auto [root, arrangement] = context_.trace(part);
    const auto layer = by_output_.find(root.value);
    if (layer == by_output_.end() || !layer->second->takes_slices() || layer->second->is_unscaled_mean() ||
        layer->second->kind != Layer::Kind::Single || homes_.contains(root.value))
      return;
    const Shape& shape = context_.shape(part);
    const std::int64_t pixels = product(shape) / shape[1];
    std::optional<Strided> view = arrangement.view.reshaped(shape);
    if (view) view = view->permuted(channels_last("", shape).order).reshaped({pixels, shape[1]});
    if (view && pixels * root.shape[1] == product(root.shape) && view->strides[0] == root.shape[1] &&
        (view->strides[1] == 1 || shape[1] == 1))
      coverage[{first_channel - view->offset, layer->second}] += shape[1];
  }

  /// Parts that are copied in get rounded to the buffer's type, which only a layer would do anyway.
  [[nodiscard]] bool is_read_only_as(const std::string& value, DType dtype) const {
    if (size_of(dtype) == 1) return true;
    return std::ranges::all_of(context_.fusion.connections().readers(value), [&](const Node* reader) {
      if (by_node_.contains(reader)) return by_node_.at(reader)->input_type() == dtype;
      return reader != nullptr && reader->op == "Concat" && homes_.contains(reader->outputs[0]) &&
             homes_.at(reader->outputs[0]).dtype == dtype;
    });
  }

  /// False if the Concat is better left a formula.
  bool place(const Node& concat) {
    const std::string& output = concat.outputs[0];
    Coverage coverage;
    std::map<std::string, std::int64_t> nested;
    std::int64_t channels = 0;
    for (const std::string& part : concat.inputs) {
      cover(part, channels, coverage);
      const Node* inner = context_.fusion.connections().producer(part);
      if (inner != nullptr && joins_channels(*inner) && !homes_.contains(part))
        nested.try_emplace(part, channels);
      channels += context_.shape(part)[1];
    }
    if (coverage.empty() && !homes_.contains(output)) return false;
    const Home home = homes_.contains(output) ? homes_.at(output)
                                              : Home{output, coverage.begin()->first.second->output_type()};
    const auto is_aligned = [&](std::int64_t elements) {
      return elements * size_of(home.dtype) % Pitches::kAlignment == 0;
    };
    if (!is_aligned(context_.shape(home.buffer)[1])) return false;

    std::map<std::string, std::int64_t> placed;
    std::int64_t in_place = 0;
    for (const auto& [where, covered] : coverage) {
      const auto& [first, layer] = where;
      if (covered == layer->output.shape[1] && is_aligned(first) && layer->output_type() == home.dtype &&
          placed.try_emplace(layer->output.value, first).second)
        in_place += covered;
    }
    if (in_place < channels && ((placed.empty() && nested.empty()) || !is_read_only_as(output, home.dtype)))
      return false;
    homes_[output] = home;
    placed.merge(nested);
    for (const auto& [value, first] : placed) {
      if (is_aligned(first)) homes_[value] = {home.buffer, home.dtype, home.first_channel + first};
    }
    return true;
  }

  const LayerContext& context_;
  const Graph& graph_;
  std::unordered_map<std::string, const Layer*> by_output_;
  std::unordered_map<const Node*, const Layer*> by_node_;
  Homes homes_;
};

}  // namespace

Homes find_homes(const std::vector<Layer>& layers, const LayerContext& context) {
  return HomeFinder(layers, context).find();
}

}  // namespace kernfit
