// Finds softmax(Q K' * scale + mask) V in the forms that exporters write it.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "kernels/ops/attention/attention.h"
#include "model/graph/expansion.h"
#include "model/graph/mask_form.h"
#include "model/graph/passes.h"
#include "model/graph/ranged_shape.h"

namespace kernfit {
namespace {

constexpr std::size_t kLongestChain = 12;
/// A Where with such a number gives what adding that number does.
constexpr double kMasked = -1e30;

/// A node between the first product and the softmax, and which of its inputs has the scores.
struct Link {
  const Node* node = nullptr;
  std::size_t scores = 0;
};

struct Match {
  const Node* first = nullptr;
  /// From the softmax back.
  std::vector<Link> chain;
  Name values;
  /// Whether the last product is V' P', whose result is transposed.
  bool is_transposed = false;
  /// Whether it has nothing but scales, as in logs from before masks.
  bool is_plain = true;
};

class AttentionMatcher {
 public:
  AttentionMatcher(Graph& graph, const ModelOptions& options)
      : graph_(graph), options_(options), connections_(graph), masks_(graph, connections_) {}

  /// The nodes that replace the last product; none if it ends no attention.
  std::vector<Node> replacement_for(const Node& last) {
    if (last.op != "MatMul" || last.inputs.size() != 2 || last.outputs.size() != 1) return {};
    const Tensor& output = graph_.tensor(last.outputs[0]);
    if (!output.shape || output.constant || output.bounded || !is_floating(output.type) ||
        output.type == kDouble)
      return {};
    const std::optional<Match> match = matched(last);
    if (!match || (options_.plain_attention_only && !match->is_plain)) return {};
    Expansion e(last, graph_);
    try {
      return write(*match, e) ? e.take() : std::vector<Node>{};
    } catch (const Mismatch&) {
      return {};
    }
  }

 private:
  [[nodiscard]] Shape shape(const Name& value) const { return graph_.tensor(value).shape.value_or(Shape{}); }

  [[nodiscard]] bool only_converts(const Node& node) const {
    const Tensor& output = graph_.tensor(node.outputs[0]);
    return node.has_input(0) && is_floating(graph_.tensor(node.inputs[0]).type) && is_floating(output.type) &&
           (node.op.starts_with("Cast") || (output.reshaped && output.shape == shape(node.inputs[0])));
  }

  /// The factor, if the node multiplies or divides its input `side` by a number.
  [[nodiscard]] std::optional<double> factor_of(const Node& node, std::size_t side) const {
    if (node.inputs.size() != 2 || (node.op != "Mul" && (node.op != "Div" || side != 0)) ||
        shape(node.inputs[side]) != shape(node.outputs[0]))
      return std::nullopt;
    const std::optional<double> number = graph_.scalar(node.inputs[1 - side]);
    return number && node.op == "Div" ? 1 / *number : number;
  }

  /// Steps back over products and quotients with a number, which go into `scale`.
  [[nodiscard]] Name unscaled(const Name& value, double& scale) const {
    const Node* node = connections_.producer(value);
    for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
      if (const std::optional<double> factor = factor_of(*node, side))
        return unscaled(node->inputs[side], scale *= *factor);
    }
    return value;
  }

  [[nodiscard]] bool passes_scores(const Node& node, std::size_t side) const {
    const Shape from = shape(node.inputs[side]);
    const Shape to = shape(node.outputs[0]);
    if (factor_of(node, side) || (side == 0 && only_converts(node))) return true;
    if (graph_.tensor(node.outputs[0]).reshaped)
      return side == 0 && from.size() >= 2 && to.size() >= 2 &&
             std::equal(from.end() - 2, from.end(), to.end() - 2);
    if (node.op == "Where" && side > 0 && node.inputs.size() == 3)
      return from == to && graph_.scalar(node.inputs[3 - side]).value_or(0) <= kMasked;
    return node.op == "Add" && node.inputs.size() == 2 && from == to;
  }

  bool find_first_product(const Name& scores, Match& match) const {
    const Node* node = connections_.producer(scores);
    if (node == nullptr || graph_.tensor(scores).constant || match.chain.size() == kLongestChain)
      return false;
    if (node->op == "MatMul" && node->inputs.size() == 2) return (match.first = node) != nullptr;
    for (std::size_t side = 0; side < node->inputs.size(); ++side) {
      if (!passes_scores(*node, side)) continue;
      match.chain.push_back({node, side});
      if (find_first_product(node->inputs[side], match)) return true;
      match.chain.pop_back();
    }
    return false;
  }

  /// The softmax that the weights come from, through casts and PyTorch's guard against wholly masked rows.
  [[nodiscard]] const Node* softmax_of(const Name& weights, std::size_t readers, Match& match) const {
    const Node* node = connections_.producer(weights);
    if (node == nullptr || connections_.readers(weights).size() > readers) return nullptr;
    if (node->op == "Softmax") return node;
    match.is_plain = false;
    if (only_converts(*node)) return softmax_of(node->inputs[0], 1, match);
    const Node* test = node->op == "Where" && node->inputs.size() == 3
                           ? connections_.producer(node->inputs[0], "IsNaN")
                           : nullptr;
    return test != nullptr && test->inputs[0] == node->inputs[2] && graph_.scalar(node->inputs[1]) == 0
               ? softmax_of(node->inputs[2], 2, match)
               : nullptr;
  }

  [[nodiscard]] std::optional<Match> matched(const Node& last) const {
    Match match{.values = last.inputs[1]};
    const Node* softmax = softmax_of(last.inputs[0], 1, match);
    const Node* swap = connections_.producer(last.inputs[1], "Transpose");
    if (Shape order = counting_to(shape(last.inputs[1]).size());
        softmax == nullptr && swap != nullptr && order.size() >= 2) {
      std::swap(order.back(), order[order.size() - 2]);
      match = {.values = last.inputs[0], .is_transposed = true, .is_plain = false};
      softmax = swap->integers("perm") == order ? softmax_of(swap->inputs[0], 1, match) : nullptr;
    }
    if (softmax == nullptr || !softmax->has_input(0)) return std::nullopt;
    const Shape scores = shape(softmax->outputs[0]);
    const std::int64_t axis = softmax->integer("axis", graph_.opset < 13 ? 1 : -1);
    if (scores.size() < 2 || (axis != -1 && axis != std::ssize(scores) - 1) ||
        !find_first_product(softmax->inputs[0], match) || shape(match.first->outputs[0]) != scores)
      return std::nullopt;
    match.is_plain = match.is_plain && std::ranges::all_of(match.chain, [&](const Link& link) {
                       return factor_of(*link.node, link.scores).has_value();
                     });
    return match;
  }

  /// A term that broadcasts to scores of the shape `from`, as one for the same scores in the shape `to`.
  static Name reframed(Expansion& e, Name term, const Shape& from, const Shape& to) {
    Shape shape = e.shape_of(term);
    shape.erase(shape.begin(), std::ranges::find_if(shape, [](std::int64_t size) { return size != 1; }));
    const std::size_t shared = static_cast<std::size_t>(
        std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin());
    if (shape.size() <= shared) return e.reshape(term, shape);
    // Axes that the two shapes do not share are spelled out. The term then repeats along the images.
    Shape spelled(from.end() - std::ssize(shape), from.end());
    std::copy(shape.end() - static_cast<std::ptrdiff_t>(shared), shape.end(),
              spelled.end() - static_cast<std::ptrdiff_t>(shared));
    term = e.op("Expand", {e.reshape(term, shape), e.integer_tensor(spelled)});
    const auto outer = std::span(spelled).first(spelled.size() - shared);
    Shape merged(spelled.end() - static_cast<std::ptrdiff_t>(shared), spelled.end());
    merged.insert(merged.begin(), product(outer));
    if (to.size() == shared + 1) return e.reshape(term, merged);
    Shape whole(to.begin(), to.end() - static_cast<std::ptrdiff_t>(shared));
    const std::int64_t repeats = product(whole) / merged[0];
    whole.insert(whole.end(), merged.begin() + 1, merged.end());
    Shape tiled(merged.size(), 1);
    tiled[0] = repeats;
    return e.reshape(e.op("Tile", {e.reshape(term, merged), e.integer_tensor(tiled)}), whole);
  }

  /// All that the chain adds to the scores; empty for nothing. Its factors go into `scale`.
  Name mask_of(const Match& match, Expansion& e, double& scale) const {
    Name mask;
    for (const auto& link : std::views::reverse(match.chain)) {
      const Node& node = *link.node;
      const std::optional<double> factor = factor_of(node, link.scores);
      scale *= factor.value_or(1);
      if (node.op == "Add") {
        mask = e.add(e.cast(node.inputs[1 - link.scores], kFloat), mask);
      } else if (node.op == "Where") {
        std::vector<Name> inputs = {node.inputs[0],
                                    e.number(graph_.scalar(node.inputs[3 - link.scores]).value_or(0)), ""};
        inputs[2] = mask.empty() ? e.number(0) : mask;
        if (link.scores == 1) std::swap(inputs[1], inputs[2]);
        mask = e.op("Where", inputs);
      } else if (!mask.empty()) {
        mask = factor ? e.scaled(mask, *factor)
                      : reframed(e, mask, shape(node.inputs[0]), shape(node.outputs[0]));
      }
    }
    return mask;
  }

  /// Gives the mask four axes, and the node the attributes that say what is in it.
  Name describe_mask(Expansion& e, Name mask, const Shape& scores, Attributes& attributes) {
    masks_.add(e.nodes());
    const MaskForm form = masks_.form_of(mask);
    attributes["causal"] = {{form.is_causal ? 1.0 : 0.0}};
    if (!form.adds) return "";
    Shape shape = e.shape_of(mask);
    shape.insert(shape.begin(), std::max<std::size_t>(scores.size(), 4) - shape.size(), 1);
    const std::int64_t heads = shape[shape.size() - 3];
    const std::int64_t images = product(std::span(shape).first(shape.size() - 3));
    const bool is_padding = !form.varies_by_query && heads == 1 &&
                            (images == 1 || images == product(std::span(scores).first(scores.size() - 3)));
    attributes["padding"] = {{is_padding ? 1.0 : 0.0}};
    if (!is_padding) attributes["causal"] = {{0}};
    mask = e.reshape(mask, shape);
    // The last query sees every key that is not padding.
    if (is_padding && shape[shape.size() - 2] > 1) mask = e.slice(mask, -2, -1, INT32_MAX);
    shape = e.shape_of(mask);
    // The kernels take a mask that repeats along the images, but no other gaps.
    bool is_spelled = false;
    for (std::size_t axis = 0; shape.size() > 4 && axis + 3 < shape.size(); ++axis) {
      is_spelled = is_spelled || shape[axis] > 1;
      if (is_spelled) shape[axis] = scores[axis];
    }
    if (is_spelled) mask = e.op("Expand", {mask, e.integer_tensor(shape)});
    return e.reshape(mask, {product(std::span(shape).first(shape.size() - 3)), heads, shape[shape.size() - 2],
                            shape.back()});
  }

  /// The kernels take ranges of images, queries and keys, and one range among the axes before those.
  [[nodiscard]] bool takes_ranges(const Name& queries, const Name& values, const Name& mask) const {
    const RangedShape asking = graph_.tensor(queries).sizes();
    const RangedShape offered = graph_.tensor(values).sizes();
    const RangedShape leading(asking.begin(), asking.end() - 2);
    if (!asking.back().is_constant() || !offered.back().is_constant() || merged_axes(leading).size() > 1 ||
        graph_.tensor(mask).bounded)
      return false;
    return mask.empty() || std::ranges::all_of(graph_.tensor(mask).extents, [&](const auto& entry) {
             const auto& [axis, extent] = entry;
             if (axis >= 2) return extent == (axis == 2 ? asking : offered)[asking.size() - 2];
             return product_of(leading).over(extent).value_or(extent).is_constant();
           });
  }

  bool write(const Match& match, Expansion& e) {
    double scale = 1;
    Name mask = mask_of(match, e, scale);
    const Name queries = unscaled(match.first->inputs[0], scale);
    const Name keys = unscaled(match.first->inputs[1], scale);
    const Shape scores = shape(match.first->outputs[0]);
    const auto has_all_heads = [&](const Name& value) {
      const Shape sizes = shape(value);
      return sizes.size() == scores.size() && std::equal(sizes.begin(), sizes.end() - 2, scores.begin());
    };
    if (!has_all_heads(queries) || !has_all_heads(keys) || !has_all_heads(match.values) ||
        !Attention::takes_scale(scale))
      return false;
    const Name values = match.is_transposed ? e.transpose(match.values) : match.values;
    // Zeros make the two depths equal.
    const std::int64_t asked = shape(queries).back();
    const std::int64_t given = shape(values).back();
    const std::int64_t depth = std::max(asked, given);
    if (depth > Attention::kLargestDepth || (asked != given && options_.plain_attention_only)) return false;
    Attributes attributes = {{"scale", {{scale}}}};
    if (!mask.empty()) mask = describe_mask(e, mask, scores, attributes);
    if (!graph_.ranges.empty() && !takes_ranges(queries, values, mask)) return false;
    Name result = e.op(std::string(kAttentionOp),
                       {e.pad(queries, -1, 0, depth - asked), e.pad(keys, -2, 0, depth - asked),
                        e.pad(values, -1, 0, depth - given), mask},
                       attributes);
    if (given < depth) result = e.slice(result, -1, 0, given);
    e.give(match.is_transposed ? e.transpose(result) : result);
    return true;
  }

  Graph& graph_;
  const ModelOptions& options_;
  Connections connections_;
  MaskAnalysis masks_;
};

}  // namespace

void replace_attention(Graph& graph, const ModelOptions& options) {
  AttentionMatcher matcher(graph, options);
  std::unordered_set<std::string> suspects;
  std::vector<std::vector<Node>> replacements =
      mapped(graph.nodes, [&](const Node& node) { return matcher.replacement_for(node); });
  for (std::size_t i = 0; Node & node : std::exchange(graph.nodes, {})) {
    std::vector<Node>& nodes = replacements[i++];
    if (!nodes.empty()) suspects.insert(node.inputs.begin(), node.inputs.end());
    for (const Node& added : nodes) suspects.insert(added.outputs[0]);
    if (nodes.empty()) nodes.push_back(std::move(node));
    std::ranges::move(nodes, std::back_inserter(graph.nodes));
  }
  drop_unread(graph, std::move(suspects));
}

}  // namespace kernfit
