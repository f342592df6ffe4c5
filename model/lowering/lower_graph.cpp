#include "model/lowering/lower_graph.h"

#include <algorithm>
#include <set>

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/lowering/concat_buffers.h"
#include "model/ops/registry.h"

namespace kernfit::lowering {
namespace {

constexpr std::size_t kMostCauses = 20;

const Graph& branch_of(const Node& node, bool is_then) {
  const Attribute* branch = node.find(is_then ? "then_branch" : "else_branch");
  if (branch == nullptr || !branch->graph || branch->graph->outputs.size() != node.outputs.size())
    throw Mismatch("a branch is missing, or gives another number of outputs");
  return *branch->graph;
}

bool is_supported(const Node& node) { return node.op == "If" || ops::operator_for(node.op).is_supported(); }

/// The element of whichever value the condition chooses, with room for either.
Value chosen(Network& network, const Expr& condition, const Value& yes, const Value& no, const Shape& shape) {
  Index sizes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    sizes.push_back(select(condition, yes.size(axis), no.size(axis)));
  const auto element = [=](const Index& place) {
    const auto within = [&](const Value& value) {
      Index near = place;
      for (std::size_t axis = 0; axis < near.size(); ++axis) {
        if (value.shape()[axis] < shape[axis]) near[axis] = min(near[axis], value.shape()[axis] - 1);
      }
      return value.at(near);
    };
    return if_else(condition, within(yes), within(no));
  };
  return Value::computed(yes.dtype, shape, element, yes.cost + no.cost + 2)
      .with(network.extents_of(sizes, shape));
}

/// The node at which a layer runs. One sibling's output may be read before another's last node.
const Node* place_of(const Layer& layer) {
  const Layer& own = layer.after_norm();
  return own.kind == Layer::Kind::Siblings ? own.first : layer.last;
}

/// Siblings run where the first of them stands, so the others' weights must have been computed by then.
std::vector<const Node*> in_order(const Graph& graph, const Layers& layers) {
  auto nodes = mapped(graph.nodes, [](const Node& node) { return &node; });
  if (std::ranges::any_of(
          layers.all(), [](const Layer& layer) { return layer.after_norm().kind == Layer::Kind::Siblings; }))
    std::ranges::stable_partition(nodes, [&](const Node* node) { return graph.is_folded(*node); });
  return nodes;
}

class GraphLowering {
 public:
  GraphLowering(const ModelOptions& options, Scope& scope) : options_(options), scope_(scope) {
    scope.takes_slices = options.forms.avoids_copies;
  }

  Blockers run(const Graph& graph) && {
    scope_.network.ranges = graph.ranges;
    for (const std::string& reason : graph.blockers) blockers_.add(reason);
    for (const DeclaredTensor& input : graph.inputs) add_input(input, graph);
    // What else is wrong at sizes that the model was not made for would only mislead.
    if (!graph.blockers.empty()) {
      scope_.blocked.insert(graph.outputs.begin(), graph.outputs.end());
      return std::move(blockers_);
    }
    lower(graph);
    if (!unsupported_.empty()) {
      blockers_.add(
          fmt::format("these operators are not supported: {}; docs/operators.md lists those that are",
                      fmt::join(unsupported_, ", ")));
    }
    return std::move(blockers_);
  }

 private:
  void add_input(const DeclaredTensor& input, const Graph& graph) {
    const bool is_added = blockers_.attempt(fmt::format("the input '{}'", printable(input.name)), [&] {
      const std::optional<DType> dtype = dtype_of(input.type);
      if (!dtype)
        throw Mismatch(fmt::format("it is no tensor of plain numbers, but has {}", type_name(input.type)));
      const Tensor& tensor = graph.tensor(input.name);
      scope_.values[input.name] =
          scope_.network.add_input(input.name, *dtype, tensor.shape.value_or(Shape{}), tensor.sizes());
    });
    if (!is_added) scope_.blocked.insert(input.name);
  }

  void lower(const Graph& graph) {
    const Layers layers(graph, options_);
    std::unordered_map<const Node*, const Layer*> runs_at;
    for (const Layer& layer : layers.all()) runs_at[place_of(layer)] = &layer;
    const std::unordered_map<const Node*, std::string> left_out(layers.left_out().begin(),
                                                                layers.left_out().end());
    scope_.network.has_chains |= layers.chains().any;
    scope_.network.has_pooled_stem |= layers.chains().pooled_stem;
    ConcatBuffers concats(scope_, graph, layers);
    for (const Node* next : in_order(graph, layers)) {
      const Node& node = *next;
      const Layer* layer = runs_at.contains(&node) ? runs_at.at(&node) : nullptr;
      if (layer == nullptr && layers.covers(node)) continue;
      const std::string name = (layer != nullptr ? *layer->first : node).describe();
      scope_.network.current_name = name;
      const std::string why_no_layer = left_out.contains(&node) ? left_out.at(&node) : "";
      const bool is_built = blockers_.attempt(name, [&] {
        if (layer != nullptr)
          return scope_.lower_layer(*layer, graph, concats.slice_for(layer->output.value));
        require_buildable(node, graph, why_no_layer);
        if (node.op == "If") return lower_if(node, graph);
        if (concats.lower(node)) return;
        graph.is_folded(node) ? lower_constant(node, graph, layers.connections())
                              : scope_.lower_node(node, graph);
      });
      if (!is_built) block(node, layer);
    }
  }

  /// So that what reads these values is not reported too.
  void block(const Node& node, const Layer* layer) {
    scope_.blocked.insert(node.outputs.begin(), node.outputs.end());
    if (layer != nullptr) {
      for (const Layer& part : layer->after_norm().parts) scope_.blocked.insert(part.output.value);
      scope_.blocked.insert(layer->output.value);
    }
    scope_.blocked.erase("");
  }

  void require_buildable(const Node& node, const Graph& graph, const std::string& why_no_layer) {
    if (!is_supported(node)) {
      unsupported_.insert(printable(node.op));
      throw Blocked{};
    }
    const std::string_view rule = ops::outdated_rule(node, graph);
    expect(rule.empty(), "in opset {}, {}; convert the model to opset 9 or later", graph.opset, rule);
    if (std::ranges::any_of(node.inputs,
                            [&](const std::string& name) { return scope_.blocked.contains(name); }))
      throw Blocked{};
    if (!why_no_layer.empty() && !ops::operator_for(node.op).lower) throw Mismatch(why_no_layer);
  }

  void lower_constant(const Node& node, const Graph& graph, const Connections& connections) {
    for (const std::string& output : node.outputs) {
      const Node* reader =
          connections.readers(output).size() == 1 ? connections.readers(output).front() : nullptr;
      if (reader != nullptr && ops::operator_for(reader->op).formula && !reader->outputs.empty() &&
          graph.is_folded(*reader) && graph.tensor(reader->outputs[0]).shape == graph.tensor(output).shape)
        scope_.read_once.insert(output);
    }
    const auto is_known = [&](const std::string& name) {
      return name.empty() || graph.tensor(name).values || graph.tensor(name).load;
    };
    try {
      if (!std::ranges::all_of(node.outputs, is_known)) scope_.lower_node(node, graph);
    } catch (const Mismatch& mismatch) {
      for (const std::string& output : node.outputs) scope_.failures[output] = mismatch.what();
    }
  }

  std::vector<Value> branch_values(const Graph& branch, const Expr& is_taken) {
    Network& network = scope_.network;
    const std::string name = network.current_name;
    const Expr before = std::exchange(network.is_reached, network.is_reached && is_taken);
    // What a branch stores of the values around it must not outlast it, nor its names meet the other's.
    const auto values = scope_.values;
    const auto buffers = scope_.buffers;
    lower(branch);
    network.is_reached = before;
    network.current_name = name;
    std::vector<Value> results =
        mapped(branch.outputs, [&](const std::string& output) { return scope_.value_of(output, branch); });
    scope_.values = values;
    scope_.buffers = buffers;
    return results;
  }

  /// Both branches run, unless the condition is known.
  void lower_if(const Node& node, const Graph& graph) {
    const Lowering lowering(node, graph, scope_);
    const Value given = lowering.value(0);
    expect(product(given.shape()) == 1, "its condition must have one element");
    Expr condition = cast(given.elements()[0], DType::Bool);
    for (const bool is_then : {true, false}) {
      if (scope_.network.proves(equal(condition, is_then))) condition = is_then;
    }
    if (!condition.is_constant() && !have_equal_ranks(node)) {
      // Ranks are fixed when the model is built, so it runs only as it does at capacity.
      const bool is_then = lowering.integers(0)[0] != 0;
      scope_.network.require(equal(condition, is_then), "the rank of its output depends on the data");
      condition = is_then;
    }
    if (condition.is_constant()) {
      for (std::size_t i = 0;
           const Value& value : branch_values(branch_of(node, condition->number.integer != 0), true)) {
        // Inference may have left room for the other branch too.
        const bool fits = !lowering.has_output(i) || value.shape() == lowering.output_shape(i);
        lowering.give(fits ? value : chosen(scope_.network, true, value, value, lowering.output_shape(i)), i);
        ++i;
      }
      return;
    }
    const std::vector<Value> yes = branch_values(branch_of(node, true), condition);
    const std::vector<Value> no = branch_values(branch_of(node, false), !condition);
    for (std::size_t i = 0; i < yes.size(); ++i) {
      if (lowering.has_output(i))
        lowering.give(chosen(scope_.network, condition, yes[i], no[i], lowering.output_shape(i)), i);
    }
  }

  static bool have_equal_ranks(const Node& node) {
    const auto ranks = [](const Graph& branch) {
      return mapped(branch.outputs, [&](const std::string& name) {
        return branch.tensor(name).shape.value_or(Shape{}).size();
      });
    };
    return ranks(branch_of(node, true)) == ranks(branch_of(node, false));
  }

  const ModelOptions& options_;
  Scope& scope_;
  Blockers blockers_;
  std::set<std::string> unsupported_;
};

}  // namespace

bool Blockers::attempt(const std::string& what, const std::function<void()>& work) {
  std::string cause;
  try {
    work();
    return true;
  } catch (const Blocked&) {
    return false;
  } catch (const NotKnown&) {
    cause =
        "a shape or a parameter of it is only known at run time; give the inputs that decide it with --input";
  } catch (const std::out_of_range&) {
    cause = "an operand has too few axes or values";
  } catch (const Mismatch& mismatch) {
    cause = mismatch.what();
  } catch (const InputError& error) {
    cause = error.what();
  }
  const auto [position, is_new] = positions_.try_emplace(cause, causes_.size());
  is_new ? causes_.push_back({cause, what}) : void(++causes_[position->second].others);
  return false;
}

std::vector<std::string> Blockers::reasons() const {
  std::vector<std::string> all = of_model_;
  for (const auto& [text, first, others] : std::span(causes_).first(std::min(causes_.size(), kMostCauses)))
    all.push_back(fmt::format("{}{} cannot be built: {}", first,
                              others > 0 ? fmt::format(", like {} more,", others) : "", text));
  if (causes_.size() > kMostCauses)
    all.push_back(fmt::format("and {} more causes", causes_.size() - kMostCauses));
  return all;
}

Blockers lower_graph(const Graph& graph, const ModelOptions& options, Scope& scope) {
  return GraphLowering(options, scope).run(graph);
}

}  // namespace kernfit::lowering
