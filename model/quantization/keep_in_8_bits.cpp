#include <algorithm>
#include <ranges>
#include <utility>

#include "model/graph/expansion.h"
#include "model/graph/passes.h"
#include "model/graph/window.h"
#include "model/quantization/quantization.h"

namespace kernfit {
namespace {

/// A value as a function of a tensor of 8 bits. For a value that has 8 bits itself, the scale is 1.
struct Narrowed {
  Name source;
  Quantization quantization;
  bool is_real = false;
};

/// Padding is zero in hardware, so a zero point at the end or the middle of a type's range becomes 0.
Quantization with_zero_at_0(Quantization given) {
  if (given.dtype == DType::I8 && given.zero_point == -128) return {DType::U8, given.scale};
  return given.dtype == DType::U8 && given.zero_point == 128 ? Quantization{DType::I8, given.scale} : given;
}

/// Adds nodes that compute each value from 8-bit tensors, and then drops those that nothing reads any more.
class Narrowing {
 public:
  Narrowing(Graph& graph, const ModelOptions& options)
      : graph_(graph), options_(options), connections_(graph) {}

  void run() && {
    for (const Node& node : graph_.nodes) {
      const bool has_shapes = std::ranges::all_of(node.outputs, [&](const Name& output) {
        return graph_.tensor(output).shape && !graph_.tensor(output).bounded;
      });
      if (node.inputs.empty() || !has_shapes || graph_.is_folded(node) || !rewrite(node))
        nodes_.push_back(node);
    }
    graph_.nodes = std::move(nodes_);
    drop_unread();
  }

 private:
  bool rewrite(const Node& node) {
    if (const std::optional<Quantization> given = quantization_of(node, graph_)) {
      node.op == "QuantizeLinear" ? quantize(node, *given) : dequantize(node, *given);
      return true;
    }
    if (!known_.contains(node.inputs[0])) return false;
    if (node.op == "Relu") return rectify_first(node);
    return node.op == "Conv" ? pad_first(node) : move(node);
  }

  Name new_name() { return made_up_name(graph_); }

  Name constant(DType dtype, double value) {
    HostTensor scalar{dtype};
    scalar.append(value);
    Name name = new_name();
    graph_.tensors[name] = constant_of(std::move(scalar), element_type_of(dtype));
    return name;
  }

  Name add(Node node) {
    droppable_.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::move(infer_node(node, graph_), std::back_inserter(nodes_));
    return node.outputs[0];
  }

  Name add_quantized(const Node& origin, const Name& value, Quantization to) {
    Name& source = quantized_[{value, to}];
    if (source.empty())
      source = add({"QuantizeLinear",
                    origin.label(),
                    {value, constant(dtype_of(graph_.tensor(value).type).value_or(DType::F32), to.scale),
                     constant(to.dtype, to.zero_point)},
                    {new_name()}});
    unquantized_[source] = value;
    return source;
  }

  /// `like` has the type of the result.
  void add_dequantized(const Node& origin, const Name& output, const Name& like, Name source,
                       Quantization from) {
    const Name scale = constant(DType::F32, from.scale);
    add({"DequantizeLinear",
         origin.label(),
         {source, scale, constant(from.dtype, from.zero_point)},
         {output},
         {{"output_dtype", integers_attribute({graph_.tensor(like).type})}}});
    known_[output] = {std::move(source), from, true};
  }

  void quantize(const Node& node, Quantization given) {
    const Quantization to = with_zero_at_0(given);
    const auto before = known_.find(node.inputs[0]);
    const bool undoes = before != known_.end() && before->second.quantization == to;
    const Name source = undoes ? before->second.source : add_quantized(node, node.inputs[0], to);
    known_[node.outputs[0]] = {source, {to.dtype, 1, to.zero_point - given.zero_point}};
    // A reader that needs the integers themselves gets them without a second conversion.
    add(to == given ? Node{"Identity", node.label(), {source}, node.outputs} : node);
  }

  void dequantize(const Node& node, Quantization given) {
    const auto before = known_.find(node.inputs[0]);
    const auto [source, shifted, is_real] =
        before != known_.end() ? before->second : Narrowed{node.inputs[0], {given.dtype}};
    add_dequantized(node, node.outputs[0], node.outputs[0], source,
                    {shifted.dtype, given.scale, given.zero_point + shifted.zero_point});
  }

  /// ReLU commutes with rounding, and before that it can be part of an epilogue.
  bool rectify_first(const Node& node) {
    const Narrowed input = known_.at(node.inputs[0]);
    const Node* widens = connections_.producer(node.inputs[0], "DequantizeLinear");
    const Node* narrows =
        widens != nullptr ? connections_.producer(widens->inputs[0], "QuantizeLinear") : nullptr;
    if (narrows == nullptr || !unquantized_.contains(input.source) ||
        quantization_of(*narrows, graph_) != quantization_of(*widens, graph_) ||
        connections_.readers(node.inputs[0]).size() != 1 ||
        connections_.readers(widens->inputs[0]).size() != 1)
      return false;
    const Name rectified = add({"Relu", node.label(), {unquantized_.at(input.source)}, {new_name()}});
    add_dequantized(node, node.outputs[0], node.outputs[0],
                    add_quantized(node, rectified, input.quantization), input.quantization);
    return true;
  }

  /// A convolution's padding stands for 0, and so must hold the zero point.
  bool pad_first(const Node& node) {
    const Narrowed input = known_.at(node.inputs[0]);
    if (!input.is_real || input.quantization.zero_point == 0 || !options_.allows_8_bits(node) ||
        !quantized_weights(node, input.quantization.dtype, graph_, connections_))
      return false;
    const auto shape = [&](std::size_t i) { return graph_.tensor(node.inputs[i]).shape.value_or(Shape{}); };
    Shape pads(2 * shape(0).size());
    for (std::size_t axis = 2; const WindowAxis& side : filter_window(node, shape(0), shape(1))) {
      pads[axis] = side.pad_before;
      pads[axis++ + shape(0).size()] = side.pad_after;
    }
    if (std::ranges::max(pads) == 0) return false;
    const Name padded =
        add({"Pad",
             node.label(),
             {input.source},
             {new_name()},
             {{"pads", integers_attribute(pads)}, {"value", {{input.quantization.zero_point}}}}});
    Node unpadded = node;
    unpadded.attributes.erase("pads");
    unpadded.attributes.erase("auto_pad");
    add_dequantized(node, unpadded.inputs[0] = new_name(), node.inputs[0], padded, input.quantization);
    nodes_.push_back(std::move(unpadded));
    return true;
  }

  bool move(const Node& node) {
    const Narrowed first = known_.at(node.inputs[0]);
    Node narrow = node;
    for (Name& input : std::span(narrow.inputs).first(moved_inputs(node))) {
      const auto found = known_.find(input);
      if (found == known_.end() || found->second.quantization != first.quantization) return false;
      input = found->second.source;
    }
    if (moved_inputs(node) == 0) return false;
    if (node.op == "MaxPool") narrow.attributes[std::string(kOfQuantized)];
    for (Name& output : narrow.outputs) output = new_name();
    add(narrow);
    const bool is_shifted = !first.is_real && first.quantization.zero_point != 0;
    if (is_shifted) add(node);
    for (std::size_t i = 0; const Name& output : node.outputs) {
      const Name& source = narrow.outputs[i++];
      known_[output] = {source, first.quantization};
      if (first.is_real) add_dequantized(node, output, output, source, first.quantization);
      if (!first.is_real && !is_shifted) add({"Identity", node.label(), {source}, {output}});
    }
    return true;
  }

  void drop_unread() {
    const Connections connections(graph_);
    std::unordered_set<const Node*> dropped;
    const auto is_unread = [&](const Name& value) {
      return droppable_.contains(value) &&
             std::ranges::all_of(connections.readers(value),
                                 [&](const Node* reader) { return dropped.contains(reader); });
    };
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (std::ranges::all_of(node.outputs, is_unread)) dropped.insert(&node);
    }
    std::vector<Node> kept;
    for (Node& node : graph_.nodes) {
      if (!dropped.contains(&node)) kept.push_back(std::move(node));
    }
    graph_.nodes = std::move(kept);
  }

  Graph& graph_;
  const ModelOptions& options_;
  /// Of the nodes as they were.
  Connections connections_;
  std::vector<Node> nodes_;
  std::unordered_map<Name, Narrowed> known_;
  /// The 8-bit tensor that has been made from a value, and the reverse.
  std::map<std::pair<Name, Quantization>, Name> quantized_;
  std::unordered_map<Name, Name> unquantized_;
  std::unordered_set<Name> droppable_;
};

}  // namespace

void keep_in_8_bits(Graph& graph, const ModelOptions& options) {
  if (std::ranges::count(graph.nodes, "DequantizeLinear", &Node::op) > 0) Narrowing(graph, options).run();
}

}  // namespace kernfit
