#include "interop/onnxruntime/partition.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "interop/onnxruntime/command.h"
#include "interop/onnxruntime/model_writer.h"

namespace kernfit::ort {
namespace {

using ValueSet = std::set<const OrtValueInfo*>;

/// No one size suits all models: a table of positions limits a sequence, and strides need a long one.
constexpr std::array<UsualSizes, 3> kUsualSizes = {{{32, 224}, {4096, 256}, {4, 32}}};

ValueSet produced_by(const Nodes& nodes) {
  ValueSet values;
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* output : outputs_of(node)) values.insert(output);
  }
  values.erase(nullptr);
  return values;
}

/// Offers groups of nodes to the kernfit command, and leaves out nodes until it can build every group.
class Partitioner {
 public:
  Partitioner(const OrtGraph* graph, const Options& options, InputSizes sizes, ModelWriter& writer)
      : graph_(graph),
        nodes_(nodes_of(graph)),
        options_(options),
        sizes_(std::move(sizes)),
        writer_(writer) {}

  Partition run() && {
    for (const OrtNode* node : nodes_) {
      if (has_provider(node)) {
        is_left_.insert(node);
      } else if (const std::string fault = writer_.fault_of(node); !fault.empty()) {
        leave(node, fault);
      }
    }
    const auto is_settled = [&](const Nodes& group) {
      return has_usable_inputs(group) && is_worth_a_launch(group) && is_buildable(group);
    };
    // Leaving a node changes the groups after it.
    while (!std::ranges::all_of(groups(), is_settled)) {
    }
    for (const Nodes& group : groups()) {
      if (const Part& part = offer(group).part; !part.outputs.empty())
        result_.claims.emplace_back(group, part);
    }
    return std::move(result_);
  }

 private:
  struct Offer {
    Part part;
    std::vector<std::string> blockers;
  };

  void leave(const OrtNode* node, std::string_view why) {
    if (is_left_.insert(node).second) result_.left.push_back(fmt::format("{}: {}", describe(node), why));
  }

  /// A node's group is the most times that a path to it leaves kernfit. So no path leads out of a group and
  /// back, as ONNX Runtime requires.
  [[nodiscard]] std::vector<Nodes> groups() const {
    struct Origin {
      std::size_t group = 0;
      bool is_claimed = false;
    };
    std::map<const OrtValueInfo*, Origin> origins;
    std::vector<Nodes> all;
    for (const OrtNode* node : nodes_) {
      Origin own{.is_claimed = !is_left_.contains(node)};
      for (const OrtValueInfo* operand : operands_of(node)) {
        const Origin& origin = origins[operand];
        own.group = std::max(own.group, origin.group + (origin.is_claimed && !own.is_claimed ? 1 : 0));
      }
      for (const OrtValueInfo* output : outputs_of(node)) origins[output] = own;
      all.resize(std::max(all.size(), own.group + 1));
      if (own.is_claimed) all[own.group].push_back(node);
    }
    std::erase(all, Nodes());
    return all;
  }

  /// Leaves the nodes that read from outside the group what a bundle cannot take.
  bool has_usable_inputs(const Nodes& group) {
    const std::size_t left_before = is_left_.size();
    ValueSet passed;
    for (const OrtNode* node : group) {
      for (const OrtValueInfo* input : inputs_of(node)) passed.insert(input);
    }
    ValueSet inside;
    for (const OrtNode* node : group) {
      for (const OrtValueInfo* operand : operands_of(node)) {
        if (inside.contains(operand) || is_constant(operand)) continue;
        if (!sizes_.axes_of(operand)) leave(node, "ONNX Runtime does not know the shape of an input");
        if (!passed.contains(operand))
          leave(node, "ONNX Runtime does not pass a provider the values that only a subgraph reads");
      }
      if (!is_left_.contains(node)) inside.merge(produced_by({node}));
    }
    return is_left_.size() == left_before;
  }

  /// Leaves a group that only computes shapes for other providers, which would wait for the GPU to copy them
  /// back.
  bool is_worth_a_launch(const Nodes& group) {
    const auto is_shape = [](const OrtValueInfo* value) {
      const std::optional<std::vector<Dim>> dims = dims_of(value);
      return element_type_of(value) == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 && dims && dims->size() <= 1 &&
             !get<bool>(api().ValueInfo_IsGraphOutput, value);
    };
    if (!std::ranges::all_of(produced_by(group), is_shape) || outputs_for(group).empty()) return true;
    for (const OrtNode* node : group) leave(node, "it only computes a shape for other nodes that are left");
    return false;
  }

  /// If it is not, at least one node is left.
  bool is_buildable(const Nodes& group) {
    const std::vector<std::string>& blockers = offer(group).blockers;
    if (blockers.empty()) return true;
    const std::size_t left_before = is_left_.size();
    for (const std::string& blocker : blockers) leave_named(group, blocker);
    if (is_left_.size() == left_before) leave_first_refused(group);
    return false;
  }

  /// Only a short cut for leave_first_refused, so a message that it does not understand costs only time.
  void leave_named(const Nodes& group, std::string_view blocker) {
    const auto unsupported = split(between(blocker, "these operators are not supported: ", ";"), ',');
    for (const OrtNode* node : group) {
      if (std::ranges::count(unsupported, op_of(node)) > 0) {
        leave(node, "the operator is not supported");
      } else if (blocker.starts_with(describe(node))) {
        leave(node, between(blocker.substr(describe(node).size()), ": ", "\n"));
      }
    }
  }

  /// Bisects for a node that cannot be built with those before it.
  void leave_first_refused(const Nodes& group) {
    Nodes refused = group;
    for (std::ptrdiff_t built = 0; built + 1 < std::ssize(refused);) {
      const Nodes half(group.begin(), group.begin() + (built + std::ssize(refused)) / 2);
      if (offer(half).blockers.empty()) {
        built = std::ssize(half);
      } else {
        refused = half;
      }
    }
    leave(refused.back(), offer(refused).blockers.front());
  }

  /// The model's inputs come first and in their order, so a whole model is as the command would read it.
  [[nodiscard]] Values inputs_for(const Nodes& group) const {
    ValueSet seen = produced_by(group);
    Values inputs;
    for (const OrtNode* node : group) {
      for (const OrtValueInfo* operand : operands_of(node)) {
        if (!is_constant(operand) && seen.insert(operand).second) inputs.push_back(operand);
      }
    }
    const Values order = inputs_of(graph_);
    std::ranges::stable_sort(inputs, {},
                             [&](const OrtValueInfo* input) { return std::ranges::find(order, input); });
    return inputs;
  }

  [[nodiscard]] Values outputs_for(const Nodes& group) const {
    ValueSet unlisted = produced_by(group);
    const std::set<const OrtNode*> members(group.begin(), group.end());
    Values outputs;
    const auto add = [&](const Values& values) {
      for (const OrtValueInfo* value : values) {
        if (unlisted.erase(value) > 0) outputs.push_back(value);
      }
    };
    add(outputs_of(graph_));
    for (const OrtNode* node : nodes_) {
      if (!members.contains(node)) add(operands_of(node));
    }
    return outputs;
  }

  const Offer& offer(const Nodes& group) {
    if (const auto known = offers_.find(group); known != offers_.end()) return known->second;
    const Values inputs = inputs_for(group);
    const Values outputs = outputs_for(group);
    Part part{writer_.folder(), writer_.write(group, inputs, outputs)};
    for (const OrtValueInfo* input : inputs)
      part.inputs.push_back({name_of(input), sizes_.axes_of(input).value_or(Axes{})});
    for (const OrtValueInfo* output : outputs) part.outputs.push_back(name_of(output));
    Survey found = outputs.empty() ? Survey() : survey(part, options_);
    part.tasks = found.tasks;
    return offers_[group] = {std::move(part), std::move(found.blockers)};
  }

  const OrtGraph* graph_;
  Nodes nodes_;
  const Options& options_;
  InputSizes sizes_;
  ModelWriter& writer_;
  std::set<const OrtNode*> is_left_;
  std::map<Nodes, Offer> offers_;
  Partition result_;
};

}  // namespace

Partition partition(const OrtGraph* graph, const Options& options) {
  ModelWriter writer(graph);
  Partition best;
  for (const UsualSizes& usual : kUsualSizes) {
    const InputSizes sizes(graph, options, usual);
    Partition found = Partitioner(graph, options, sizes, writer).run();
    if (&usual == kUsualSizes.data() || found.left.size() < best.left.size()) best = std::move(found);
    if (best.left.empty() || !sizes.uses_usual_sizes()) break;
  }
  return best;
}

}  // namespace kernfit::ort
