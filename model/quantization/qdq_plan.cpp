#include "model/quantization/qdq_plan.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

namespace kernfit {
namespace {

/// Counts where each value is read, and with 0 notes the others' names.
void count_reads(const onnx::GraphProto& graph, std::map<std::string, std::int64_t>& reads) {
  for (const auto& input : graph.input()) reads[input.name()];
  for (const auto& initializer : graph.initializer()) reads[initializer.name()];
  for (const auto& output : graph.output()) ++reads[output.name()];
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& input : node.input()) ++reads[input];
    for (const std::string& output : node.output()) reads[output];
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) count_reads(attribute.g(), reads);
    }
  }
}

template <class Entry>
void erase_named(google::protobuf::RepeatedPtrField<Entry>& entries, const std::set<std::string>& names) {
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const Entry& entry) { return names.contains(entry.name()); }),
                entries.end());
}

class Inserter {
 public:
  Inserter(const QdqPlan& plan, onnx::GraphProto& graph) : plan_(plan), graph_(graph) {
    count_reads(graph, reads_);
  }

  /// New nodes stand before their first reader, which keeps the graph sorted.
  void run() && {
    google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
    nodes.Swap(graph_.mutable_node());
    std::set<std::string> unread;
    for (onnx::NodeProto& node : nodes) {
      const std::string name = node.output().empty() ? "" : node.output(0);
      for (std::string& input : *node.mutable_input()) {
        const auto activation = plan_.activations.find(input);
        if (activation != plan_.activations.end() && activation->second.readers.contains(name))
          input = rounded(input, activation->second);
      }
      if (const auto weights = plan_.weights.find(name); weights != plan_.weights.end()) {
        if (--reads_[node.input(1)] == 0) unread.insert(node.input(1));
        node.set_input(1, dequantized(node.input(1), weights->second));
      }
      *graph_.add_node() = std::move(node);
    }
    erase_named(*graph_.mutable_initializer(), unread);
    erase_named(*graph_.mutable_input(), unread);
  }

 private:
  std::string new_name(const std::string& value, std::string_view role) {
    std::string name = fmt::format("{}_{}", value, role);
    while (!reads_.try_emplace(name).second) name += '_';
    return name;
  }

  std::string add_constant(const std::string& value, std::string_view role, const HostTensor& data) {
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(new_name(value, role));
    tensor.set_data_type(element_type_of(data.dtype));
    tensor.mutable_dims()->Add(data.shape.begin(), data.shape.end());
    tensor.set_raw_data(data.bytes);
    return tensor.name();
  }

  onnx::NodeProto& add_node(const char* op, const std::array<std::string, 3>& inputs,
                            const std::string& output) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_op_type(op);
    node.set_name(output);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(output);
    return node;
  }

  std::string zeros(const std::string& value, DType dtype, const HostTensor& scales) {
    return add_constant(
        value, "zero_point",
        {dtype, scales.shape, std::string(static_cast<std::size_t>(scales.elements()), '\0')});
  }

  const std::string& rounded(const std::string& value, const QdqPlan::Activation& activation) {
    std::string& result = rounded_[value];
    if (!result.empty()) return result;
    HostTensor scale{activation.real};
    scale.append(activation.quantization.scale);
    std::array inputs = {value, add_constant(value, "scale", scale),
                         zeros(value, activation.quantization.dtype, scale)};
    inputs[0] = add_node("QuantizeLinear", inputs, new_name(value, "quantized")).output(0);
    return result = add_node("DequantizeLinear", inputs, new_name(value, "dequantized")).output(0);
  }

  std::string dequantized(const std::string& value, const QdqPlan::Weights& weights) {
    onnx::NodeProto& node = add_node(
        "DequantizeLinear",
        {add_constant(value, "quantized", weights.values), add_constant(value, "scale", weights.scales),
         zeros(value, weights.values.dtype, weights.scales)},
        new_name(value, "dequantized"));
    onnx::AttributeProto& axis = *node.add_attribute();
    axis.set_name("axis");
    axis.set_type(onnx::AttributeProto::INT);
    axis.set_i(weights.axis);
    return node.output(0);
  }

  const QdqPlan& plan_;
  onnx::GraphProto& graph_;
  std::map<std::string, std::int64_t> reads_;
  std::map<std::string, std::string> rounded_;
};

}  // namespace

std::int64_t QdqPlan::least_opset() const {
  const auto is_recent = [](const auto& entry) {
    return entry.second.real != DType::F32 || entry.second.quantization.dtype == DType::F8;
  };
  return std::ranges::any_of(activations, is_recent) ? 19 : 13;
}

void QdqPlan::apply(onnx::ModelProto& model) const { Inserter(*this, *model.mutable_graph()).run(); }

}  // namespace kernfit
