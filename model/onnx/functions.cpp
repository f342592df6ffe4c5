#include "model/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <map>

#include "core/text.h"

namespace kernfit {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

constexpr int kDeepest = 64;
constexpr std::int64_t kMostNodes = 1 << 20;
constexpr std::size_t kMostBytes = std::size_t{1} << 30;

// Fields that are newer than the oldest schema that kernfit builds with, so they are read by number.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::vector<std::string> fields_of(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet all;
  all.ParseFromString(message.SerializeAsString());
  std::vector<std::string> found;
  for (int i = 0; i < all.field_count(); ++i) {
    if (all.field(i).number() == number &&
        all.field(i).type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      found.push_back(all.field(i).length_delimited());
  }
  return found;
}

/// One call of a function: what the body's values and attributes stand for.
struct Call {
  std::string prefix;
  std::map<std::string, std::string> values;
  std::map<std::string, onnx::AttributeProto> attributes;

  void rename(std::string& name) const {
    if (!name.empty()) name = values.contains(name) ? values.at(name) : prefix + name;
  }

  void bind(onnx::GraphProto& graph) const {
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *list) rename(*info.mutable_name());
    }
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) bind(node);
  }

  void bind(onnx::NodeProto& node) const {
    if (!node.name().empty()) node.set_name(prefix + node.name());
    for (std::string& name : *node.mutable_input()) rename(name);
    for (std::string& name : *node.mutable_output()) rename(name);
    for (const onnx::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      const std::string& reference = attribute.ref_attr_name();
      if (!reference.empty() && !attributes.contains(reference)) continue;
      onnx::AttributeProto& bound = *node.add_attribute() =
          reference.empty() ? attribute : attributes.at(reference);
      bound.set_name(attribute.name());
      if (reference.empty() && bound.has_g()) bind(*bound.mutable_g());
    }
  }
};

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      Function& entry = functions_[{function.domain(), function.name()}]
                                  [joined(fields_of(function, kFunctionOverload), "")];
      entry.body = &function;
      for (const std::string& bytes : fields_of(function, kFunctionDefaults)) {
        if (onnx::AttributeProto attribute; attribute.ParseFromString(bytes))
          entry.defaults[attribute.name()] = attribute;
      }
    }
  }

  void inline_in(onnx::GraphProto& graph, int depth) {
    for (onnx::NodeProto& node : std::exchange(*graph.mutable_node(), {}))
      add(std::move(node), *graph.mutable_node(), depth);
  }

 private:
  struct Function {
    const onnx::FunctionProto* body = nullptr;
    std::map<std::string, onnx::AttributeProto> defaults;
  };

  [[nodiscard]] const Function* called_by(const onnx::NodeProto& node) const {
    const auto overloads = functions_.find({node.domain(), node.op_type()});
    if (overloads == functions_.end()) return nullptr;
    const auto found = overloads->second.find(joined(fields_of(node, kNodeOverload), ""));
    return found != overloads->second.end() ? &found->second : nullptr;
  }

  void add(onnx::NodeProto node, Nodes& nodes, int depth) {
    const Function* function = called_by(node);
    if (function == nullptr) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) inline_in(*attribute.mutable_g(), depth);
      }
      nodes.Add(std::move(node));
      return;
    }
    const onnx::FunctionProto& body = *function->body;
    if (depth == kDeepest)
      throw input_error("its function '{}' calls itself, or is nested more than {} deep",
                        printable(body.name()), kDeepest);
    Call call{fmt::format("{}#{}/", node.name().empty() ? node.op_type() : node.name(), calls_++),
              {},
              function->defaults};
    for (const onnx::AttributeProto& attribute : node.attribute())
      call.attributes[attribute.name()] = attribute;
    for (int i = 0; i < body.input_size(); ++i)
      call.values[body.input(i)] = i < node.input_size() ? node.input(i) : "";
    for (onnx::NodeProto inner : body.node()) {
      call.bind(inner);
      bytes_ += inner.ByteSizeLong();
      if (++nodes_ > kMostNodes || bytes_ > kMostBytes)
        throw input_error("its functions come to more than {} nodes or {} MiB", kMostNodes, kMostBytes >> 20);
      add(std::move(inner), nodes, depth + 1);
    }
    // An output of the body may be one of its inputs, or be given twice.
    for (int i = 0; i < std::min(body.output_size(), node.output_size()); ++i) {
      if (node.output(i).empty()) continue;
      onnx::NodeProto& copy = *nodes.Add();
      copy.set_op_type("Identity");
      call.rename(*copy.add_input() = body.output(i));
      copy.add_output(node.output(i));
    }
  }

  /// By domain and name, and then by overload.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Function>> functions_;
  std::int64_t calls_ = 0;
  std::int64_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void inline_functions(onnx::ModelProto& model) {
  if (!model.functions().empty()) Inliner(model).inline_in(*model.mutable_graph(), 0);
}

}  // namespace kernfit
