// Attention within windows, as in Swin. The projections around it treat all rows alike, so the rolls and the
// splits into windows can go, if attention itself finds each window's tokens in the image.

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/ops/attention/attention.h"
#include "model/graph/arrangement.h"
#include "model/graph/passes.h"
#include "model/graph/row_orders.h"

namespace kernfit {
namespace {

struct Rewrite {
  const Node* attention = nullptr;
  /// The values before the first projection and after the second, and the ones that each then is a reshape
  /// of.
  std::array<std::pair<std::string, std::string>, 2> reshapes;
  std::optional<Attention::Windows> windows;
};

/// The windows that take rows in this order.
std::optional<Attention::Windows> windows_of(const std::vector<std::int32_t>& rows, const Shape& source,
                                             std::int64_t tokens) {
  if (source.size() < 3) return std::nullopt;
  const std::array image = {source[source.size() - 3], source[source.size() - 2]};
  for (std::int64_t width = 1; width <= std::min(tokens, image[1]); ++width) {
    if (tokens % width != 0 || image[1] % width != 0 || image[0] % (tokens / width) != 0) continue;
    const Attention::Windows windows{
        image, {tokens / width, width}, {rows[0] / image[1] % image[0], rows[0] % image[1]}};
    std::int64_t number = 0;
    if (std::ranges::all_of(rows, [&](std::int64_t row) { return row == windows.token(number++); }))
      return windows;
  }
  return std::nullopt;
}

class WindowMatcher {
 public:
  explicit WindowMatcher(const Graph& graph)
      : graph_(graph), connections_(graph), orders_(graph, connections_) {}

  std::optional<Rewrite> match(const Node& attention) {
    const Shape queries = shape(attention.inputs[0]);
    if (queries.size() != 4 || graph_.tensor(attention.outputs[0]).bounded ||
        graph_.tensor(attention.outputs[0]).is_ranged())
      return std::nullopt;
    inside_ = {&attention};
    const std::string before = projected_from(attention, 0, queries);
    if (before.empty() || projected_from(attention, 1, queries) != before ||
        projected_from(attention, 2, queries) != before || !is_read_inside(before) ||
        !std::ranges::all_of(inside_, [&](const Node* node) {
          return node == &attention || is_read_inside(node->outputs[0]);
        }))
      return std::nullopt;
    const RowOrder& in = orders_.of(before);
    const std::string after = in.rows.empty() ? "" : projection_of(attention.outputs[0], queries);
    const std::string last = after.empty() ? "" : last_moved(after);
    if (last.empty() || product(shape(in.source)) != product(shape(before)) ||
        orders_.of(last).rows.size() != in.rows.size())
      return std::nullopt;
    for (std::int32_t row = 0; const std::int32_t moved : orders_.of(last).rows) {
      if (in.rows[static_cast<std::size_t>(moved)] != row++) return std::nullopt;
    }
    Rewrite rewrite{&attention, {{{before, in.source}, {last, after}}}};
    if (std::ranges::is_sorted(in.rows)) return rewrite;
    rewrite.windows = windows_of(in.rows, shape(in.source), queries[2]);
    return rewrite.windows ? std::optional(rewrite) : std::nullopt;
  }

 private:
  [[nodiscard]] Shape shape(const std::string& value) const {
    return graph_.tensor(value).shape.value_or(Shape{});
  }

  [[nodiscard]] bool is_view(const Node* node) const {
    return node != nullptr && node->outputs.size() == 1 &&
           (graph_.tensor(node->outputs[0]).reshaped || graph_.tensor(node->outputs[0]).selection);
  }

  [[nodiscard]] bool is_read_inside(const std::string& value) const {
    return std::ranges::all_of(connections_.readers(value),
                               [&](const Node* node) { return inside_.contains(node); });
  }

  [[nodiscard]] const Node* sole_reader(const std::string& value) const {
    return connections_.readers(value).size() == 1 ? connections_.readers(value).front() : nullptr;
  }

  [[nodiscard]] bool is_constant(const std::string& value, std::size_t most_axes) const {
    return graph_.tensor(value).constant && shape(value).size() <= most_axes;
  }

  [[nodiscard]] bool is_projection(const Node* node) const {
    return node != nullptr &&
           (node->op == "MatMul" || (node->op == "Gemm" && node->integer("transA", 0) == 0)) &&
           is_constant(node->inputs[1], 2) && shape(node->inputs[1]).size() == 2 &&
           (!node->has_input(2) || is_constant(node->inputs[2], 1));
  }

  /// What the node adds a bias to; empty if it does something else.
  [[nodiscard]] std::string unbiased(const Node* node) const {
    for (std::size_t side = 0; side < 2 && node != nullptr && node->op == "Add"; ++side) {
      if (is_constant(node->inputs[side], 1) && shape(node->inputs[1 - side]) == shape(node->outputs[0]))
        return node->inputs[1 - side];
    }
    return "";
  }

  /// Whether each token of `heads`, a view [b, h, s, d], lies within the row of its own number.
  static bool keeps_tokens(const Strided& heads, std::int64_t row) {
    const auto has_stride = [&](std::size_t axis, std::int64_t stride) {
      return heads.shape[axis] == 1 || heads.strides[axis] == stride;
    };
    return has_stride(0, heads.shape[2] * row) && has_stride(2, row) && has_stride(3, 1) &&
           heads.strides[1] >= 0 &&
           heads.offset + (heads.shape[1] - 1) * heads.strides[1] + heads.shape[3] <= row;
  }

  /// The value whose projection is one of attention's operands; empty if there is none.
  std::string projected_from(const Node& attention, std::size_t input, Shape heads) {
    std::vector<const Node*> views;
    std::string value = attention.inputs[input];
    for (; is_view(connections_.producer(value)); value = views.back()->inputs[0])
      views.push_back(connections_.producer(value));
    const Shape rows = shape(value);
    std::optional<Arrangement> lie = Arrangement{Strided::dense(rows)};
    for (auto view = views.rbegin(); lie && view != views.rend(); ++view)
      lie = lie->after(graph_.tensor((*view)->outputs[0]), shape((*view)->inputs[0]));
    if (input == 1) std::swap(heads[2], heads[3]);
    const std::optional<Strided> view =
        lie && shape(attention.inputs[input]) == heads ? lie->view.reshaped(heads) : std::nullopt;
    if (!view || rows.empty() || product(rows) != heads[0] * heads[input == 1 ? 3 : 2] * rows.back() ||
        !keeps_tokens(input == 1 ? view->permuted({0, 1, 3, 2}) : *view, rows.back()))
      return "";
    inside_.insert(views.begin(), views.end());
    if (const std::string product = unbiased(connections_.producer(value)); !product.empty())
      inside_.insert(connections_.producer(std::exchange(value, product)));
    const Node* projection = connections_.producer(value);
    if (!is_projection(projection)) return "";
    inside_.insert(projection);
    return projection->inputs[0];
  }

  /// The result of the projection that alone reads attention's output, with a token in each row; or empty.
  [[nodiscard]] std::string projection_of(std::string value, const Shape& heads) const {
    std::optional<Arrangement> lie = Arrangement::stored(heads, {0, 2, 1, 3});
    for (; lie && is_view(sole_reader(value)); value = sole_reader(value)->outputs[0])
      lie = lie->after(graph_.tensor(sole_reader(value)->outputs[0]), shape(value));
    const Node* projection = sole_reader(value);
    if (!lie || !lie->view.is_dense() || product(lie->view.shape) != product(heads) ||
        !is_projection(projection) || shape(value).back() != heads[1] * heads[3])
      return "";
    const Node* bias = sole_reader(projection->outputs[0]);
    return (unbiased(bias) == projection->outputs[0] ? bias : projection)->outputs[0];
  }

  /// Of the values that move the rows of `source`: the one that all else reads. Empty if there are several.
  std::string last_moved(const std::string& source) {
    std::vector<std::string> reached = {source};
    std::set<std::string> read;
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const Node* reader : connections_.readers(reached[i])) {
        if (reader == nullptr || reader->outputs.empty() || orders_.of(reader->outputs[0]).source != source) {
          read.insert(reached[i]);
        } else if (std::ranges::count(reached, reader->outputs[0]) == 0) {
          reached.push_back(reader->outputs[0]);
        }
      }
    }
    return read.size() == 1 ? *read.begin() : "";
  }

  const Graph& graph_;
  Connections connections_;
  RowOrders orders_;
  /// The nodes from the first projections to attention, which will see the rows in another order.
  std::unordered_set<const Node*> inside_;
};

}  // namespace

void fold_windows(Graph& graph) {
  if (std::ranges::count(graph.nodes, kAttentionOp, &Node::op) == 0) return;
  WindowMatcher matcher(graph);
  std::unordered_map<std::string, std::string> reshapes;
  for (Node& node : graph.nodes) {
    const std::optional<Rewrite> rewrite = node.op == kAttentionOp ? matcher.match(node) : std::nullopt;
    if (!rewrite || reshapes.contains(rewrite->reshapes[0].first)) continue;
    reshapes.insert(rewrite->reshapes.begin(), rewrite->reshapes.end());
    if (!rewrite->windows) continue;
    for (const auto& sides : {rewrite->windows->image, rewrite->windows->window, rewrite->windows->shift})
      std::ranges::copy(sides, std::back_inserter(node.attributes["windows"].numbers));
  }
  std::unordered_set<std::string> suspects;
  for (Node& node : graph.nodes) {
    const auto source = node.outputs.empty() ? reshapes.end() : reshapes.find(node.outputs[0]);
    if (source == reshapes.end()) continue;
    Tensor& tensor = graph.tensors.at(source->first);
    tensor.reshaped = true;
    tensor.selection.reset();
    const Shape shape = tensor.shape.value_or(Shape{});
    suspects.insert(node.inputs.begin(), node.inputs.end());
    node = {"Reshape", node.name, {source->second}, node.outputs};
    std::ranges::copy(shape, std::back_inserter(node.attributes["shape"].numbers));
  }
  drop_unread(graph, std::move(suspects));
}

}  // namespace kernfit
