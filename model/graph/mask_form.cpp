#include "model/graph/mask_form.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "model/ops/registry.h"

namespace kernfit {
namespace {

constexpr int kDeepest = 32;
constexpr std::size_t kMostValues = 4;
constexpr std::int64_t kLargestEvaluated = std::int64_t{1} << 24;
/// Adding this to a score leaves nothing of the score.
constexpr double kMasked = -1e30;

/// The last two sizes, which are 1 where the rank is lower.
Shape matrix_shape(const Tensor& tensor) {
  Shape shape = tensor.shape.value_or(Shape{});
  shape.insert(shape.begin(), 2, 1);
  return {shape.end() - 2, shape.end()};
}

/// Adds the node's result for each choice of its operands' values.
void add_results(ops::Operands& chosen, const std::vector<std::set<double>>& choices, const Graph& graph,
                 std::set<double>& results) {
  const Node& node = chosen.node;
  const auto type = [&](const std::string& name) {
    return dtype_of(graph.tensor(name).type).value_or(DType::F32);
  };
  const std::size_t next = chosen.elements.size();
  if (next == choices.size()) {
    const Expr result =
        cast(cast(ops::operator_for(node.op).formula(chosen), type(node.outputs[0])), DType::F64);
    results.insert(std::isnan(result->number.real) ? HUGE_VAL : result->number.real);
    return;
  }
  for (const double value : choices[next]) {
    chosen.elements.push_back(expr::cast(value, type(node.inputs[next])));
    add_results(chosen, choices, graph, results);
    chosen.elements.pop_back();
  }
}

}  // namespace

void MaskAnalysis::add(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) added_[node.outputs[0]] = node;
}

const Node* MaskAnalysis::producer(const std::string& value) const {
  return added_.contains(value) ? &added_.at(value) : connections_.producer(value);
}

HostTensor MaskAnalysis::evaluate(const std::string& constant) const {
  lowering::Scope scope{.network = {.ranges = graph_.ranges}};
  const auto is_ready = [&](const std::string& name) {
    return name.empty() || scope.values.contains(name) || graph_.tensor(name).values ||
           producer(name) == nullptr;
  };
  for (std::vector<std::string> wanted = {constant}; !wanted.empty();) {
    const Node* node =
        is_ready(wanted.back()) || graph_.tensor(wanted.back()).load ? nullptr : producer(wanted.back());
    const std::size_t before = wanted.size();
    for (const std::string& input : node != nullptr ? node->inputs : std::vector<std::string>{}) {
      if (!is_ready(input) && !graph_.tensor(input).load) wanted.push_back(input);
    }
    if (wanted.size() > before) continue;
    if (node != nullptr) scope.lower_node(*node, graph_);
    wanted.pop_back();
  }
  // Where no element depends on a run's sizes, a run has a corner of the largest tensor.
  const lowering::Value value = scope.value_of(constant, graph_).with({});
  expect(scope.network.reads_only_constants(expr::Code(flat_element(value, lowering::element_variable()))),
         "its elements depend on a run's sizes");
  return scope.network.evaluate(value);
}

bool MaskAnalysis::reads_no_data(const std::string& value, int depth) const {
  const Tensor& tensor = graph_.tensor(value);
  if (value.empty() || tensor.constant || !tensor.formulas.empty()) return true;
  const Node* node = tensor.bounded || graph_.ranges.empty() || depth == 0 ? nullptr : producer(value);
  return node != nullptr && !node->inputs.empty() && node->op != "If" &&
         std::ranges::all_of(node->inputs,
                             [&](const std::string& name) { return reads_no_data(name, depth - 1); });
}

MaskAnalysis::Facts MaskAnalysis::of_constant(const std::string& value, Region region) {
  if (evaluated_.first != value) evaluated_ = {value, evaluate(value)};
  const HostTensor& data = evaluated_.second;
  const Shape shape = matrix_shape(graph_.tensor(value));
  const std::int64_t keys = shape[1];
  // One row or column is broadcast, and so lies in both regions.
  const bool is_split = region != Region::Whole && shape[0] > 1 && keys > 1;
  Facts facts{false};
  for (std::int64_t i = 0, count = data.elements(); i < count; ++i) {
    const std::int64_t query = i / keys % shape[0];
    if (is_split && (i % keys > query) != (region == Region::Future)) continue;
    // The last query has every key in its past that any has, and the first in its future.
    const double peer = data.at(i + ((region == Region::Future ? 0 : shape[0] - 1) - query) * keys);
    facts.varies_by_query = facts.varies_by_query || data.at(i) != peer;
    if (facts.values.size() <= kMostValues)
      facts.values.insert(std::isnan(data.at(i)) ? HUGE_VAL : data.at(i));
  }
  return facts;
}

MaskAnalysis::Facts MaskAnalysis::of_node(const Node& node, Region region, int depth) {
  const Tensor& output = graph_.tensor(node.outputs[0]);
  if (node.op == "Expand" ||
      (output.reshaped && matrix_shape(output) == matrix_shape(graph_.tensor(node.inputs[0]))))
    return facts_of(node.inputs[0], region, depth);
  if (node.op == "Slice" && !output.regroups && output.shape == graph_.tensor(node.inputs[0]).shape &&
      output.view_from(Strided::dense(output.shape.value_or(Shape{})))
              .value_or(Strided{.offset = 1})
              .offset == 0)
    return facts_of(node.inputs[0], region, depth);
  if (!ops::operator_for(node.op).formula || node.op == "CastLike" || node.inputs.size() > 3) return {};
  const std::vector<Facts> inputs =
      mapped(node.inputs, [&](const std::string& name) { return facts_of(name, region, depth); });
  if (node.op == "Where" && inputs.size() == 3 && inputs[0].values.size() == 1)
    return inputs[inputs[0].values.contains(0) ? 2 : 1];
  Facts facts{std::ranges::any_of(inputs, &Facts::varies_by_query)};
  ops::Operands chosen{node};
  add_results(chosen, mapped(inputs, &Facts::values), graph_, facts.values);
  return facts;
}

MaskAnalysis::Facts MaskAnalysis::facts_of(const std::string& value, Region region, int depth) {
  if (const auto found = known_.find({value, region}); found != known_.end()) return found->second;
  const Tensor& tensor = graph_.tensor(value);
  Facts facts;
  try {
    if (reads_no_data(value, kDeepest) && tensor.shape && product(*tensor.shape) <= kLargestEvaluated) {
      facts = of_constant(value, region);
    } else if (producer(value) != nullptr && tensor.shape && depth > 0) {
      facts = of_node(*producer(value), region, depth - 1);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Nothing is known of it, and a build says why.
  }
  if (facts.values.size() > kMostValues) facts.values.clear();
  if (facts.values.empty() && tensor.type == kBool) facts.values = {0, 1};
  if (facts.values.size() == 1 || (tensor.shape && matrix_shape(tensor)[0] == 1))
    facts.varies_by_query = false;
  return known_[{value, region}] = facts;
}

MaskForm MaskAnalysis::form_of(const std::string& mask) {
  const std::set<double> zero = {0};
  const Facts whole = facts_of(mask, Region::Whole, kDeepest);
  const Shape shape = matrix_shape(graph_.tensor(mask));
  if (whole.varies_by_query) {
    const Facts future = facts_of(mask, Region::Future, kDeepest);
    const Facts past = facts_of(mask, Region::Past, kDeepest);
    const double fill = future.values.size() == 1 ? *future.values.begin() : 0;
    // The kernels give a future key the score of a padded one, so the two must be equal.
    const bool only_pads =
        !past.varies_by_query && shape[0] == shape[1] && past.values == std::set{fill, 0.0};
    if (fill <= kMasked && (past.values == zero || only_pads)) return {true, only_pads, false};
  }
  return {false, whole.values != zero, whole.varies_by_query};
}

}  // namespace kernfit
