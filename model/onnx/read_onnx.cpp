#include "model/onnx/read_onnx.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/text.h"
#include "model/onnx/functions.h"
#include "model/onnx/tensor_data.h"
#include "model/quantization/qdq_plan.h"

namespace kernfit {
namespace {

using onnx::TensorProto;

/// Protobuf's own limit. Larger models keep their weights in external files.
constexpr std::uintmax_t kLargestModel = INT32_MAX;
constexpr std::int64_t kLargestSize = std::int64_t{1} << 40;

/// Where the tensors of the model that is being read find their data.
struct Origin {
  std::shared_ptr<const onnx::ModelProto> model;
  std::filesystem::path file;
};

Shape checked_shape(const auto& proto, const std::string& name) {
  Shape shape(proto.dims().begin(), proto.dims().end());
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0 || size > kLargestSize; })) {
    throw input_error("the tensor '{}' has the impossible shape {}", printable(name), shape_text(shape));
  }
  return shape;
}

/// Data that is absent or damaged matters only to a build.
Tensor loaded_tensor(int type, const Shape& shape, std::function<HostTensor()> load,
                     const std::function<void()>& check) {
  Tensor tensor{.type = type, .shape = shape, .constant = true, .load = std::move(load)};
  try {
    product(shape) <= kMostFoldedValues ? void(tensor.values = tensor.load()) : check();
  } catch (const InputError& error) {
    tensor.fault = error.what();
  }
  return tensor;
}

Tensor tensor_of(const TensorProto& proto, const Origin& origin) {
  require_local_data(proto);
  return loaded_tensor(
      proto.data_type(), checked_shape(proto, proto.name()),
      [&proto, origin] { return data_of(proto, origin.file); }, [&] { require_data(proto, origin.file); });
}

Tensor tensor_of(const onnx::SparseTensorProto& proto, const Origin& origin) {
  return loaded_tensor(
      proto.values().data_type(), checked_shape(proto, proto.values().name()),
      [&proto, origin] { return data_of(proto, origin.file); },
      [&] { require_data(proto.values(), origin.file); });
}

DeclaredTensor declared_of(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  DeclaredTensor declared{info.name(), type.elem_type()};
  if (!type.has_shape()) return declared;
  declared.dims.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    // Some exporters write -1 for an open size.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0 && dim.dim_value() <= kLargestSize;
    declared.dims->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return declared;
}

Graph graph_of(const onnx::GraphProto& proto, const Origin& origin);

Attribute attribute_of(const onnx::AttributeProto& proto, const Origin& origin) {
  Attribute attribute{.text = proto.s() + joined(proto.strings(), ",")};
  if (proto.has_f()) attribute.numbers.push_back(proto.f());
  if (proto.has_i()) attribute.numbers.push_back(static_cast<double>(proto.i()));
  attribute.numbers.insert(attribute.numbers.end(), proto.floats().begin(), proto.floats().end());
  attribute.numbers.insert(attribute.numbers.end(), proto.ints().begin(), proto.ints().end());
  // Writers that follow proto3 leave a zero out.
  const bool scalar =
      proto.type() == onnx::AttributeProto::INT || proto.type() == onnx::AttributeProto::FLOAT;
  if (scalar && attribute.numbers.empty()) attribute.numbers.push_back(0);
  // Constant's other forms. Its integers would lose bits as doubles.
  if (proto.name() == "value_int") attribute.tensor = int64_constant({}, {proto.i()});
  if (proto.name() == "value_ints")
    attribute.tensor = int64_constant({proto.ints_size()}, {proto.ints().begin(), proto.ints().end()});
  if (proto.name() == "value_floats" || (proto.name() == "value_float" && attribute.numbers.size() == 1)) {
    HostTensor values{DType::F32,
                      proto.name().ends_with('s') ? Shape{std::ssize(attribute.numbers)} : Shape{}};
    for (const double number : attribute.numbers) values.append(number);
    attribute.tensor = constant_of(std::move(values), kFloat);
  }
  if (proto.has_t()) attribute.tensor = tensor_of(proto.t(), origin);
  if (proto.has_sparse_tensor()) attribute.tensor = tensor_of(proto.sparse_tensor(), origin);
  if (proto.has_g()) attribute.graph = std::make_shared<Graph>(graph_of(proto.g(), origin));
  return attribute;
}

Graph graph_of(const onnx::GraphProto& proto, const Origin& origin) {
  Graph graph;
  for (const TensorProto& initializer : proto.initializer())
    graph.tensors[initializer.name()] = tensor_of(initializer, origin);
  for (const onnx::SparseTensorProto& initializer : proto.sparse_initializer())
    graph.tensors[initializer.values().name()] = tensor_of(initializer, origin);
  for (const onnx::ValueInfoProto& input : proto.input()) {
    // Old exporters list the weights among the inputs too.
    if (!graph.tensors.contains(input.name())) graph.inputs.push_back(declared_of(input));
  }
  for (const onnx::ValueInfoProto& info : proto.value_info()) graph.declared[info.name()] = declared_of(info);
  for (const onnx::ValueInfoProto& output : proto.output()) {
    graph.outputs.push_back(output.name());
    graph.declared[output.name()] = declared_of(output);
  }
  for (const onnx::NodeProto& from : proto.node()) {
    const bool standard = from.domain().empty() || from.domain() == "ai.onnx";
    Node node{standard ? from.op_type() : from.domain() + "." + from.op_type(),
              from.name(),
              {from.input().begin(), from.input().end()},
              {from.output().begin(), from.output().end()}};
    for (const onnx::AttributeProto& attribute : from.attribute())
      node.attributes[attribute.name()] = attribute_of(attribute, origin);
    graph.nodes.push_back(std::move(node));
  }
  graph.sort_nodes();
  return graph;
}

void take_opset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& sets, Graph& graph) {
  for (const onnx::OperatorSetIdProto& set : sets) {
    if (set.domain().empty() || set.domain() == "ai.onnx") graph.opset = set.version();
  }
}

std::string_view what_it_is_instead(std::string_view bytes) {
  if (bytes.empty()) return "is empty";
  if (bytes.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer, not the model; run 'git lfs pull'";
  if (bytes.starts_with("PK\x03\x04") ||
      (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)) {
    return "is a zip or pickle file such as a PyTorch .pt checkpoint, not ONNX; export it with "
           "torch.onnx.export";
  }
  if (trim(bytes.substr(0, 64)).starts_with('<')) return "is a web page, not a model; download the raw file";
  // Every exporter writes the IR version first, as field 1.
  if (bytes[0] == '\x08') return "is a truncated or damaged ONNX file; copy or export it again";
  return "is not an ONNX model";
}

std::shared_ptr<onnx::ModelProto> read_model(const std::filesystem::path& path, const QdqPlan* qdq) {
  auto model = std::make_shared<onnx::ModelProto>();
  {
    const std::string bytes = read_file(path, kLargestModel);
    // A file that was cut between two fields still parses, but the opsets come after the graph.
    if (!model->ParseFromString(bytes) || !model->has_graph() ||
        (model->ir_version() >= 3 && model->opset_import().empty()))
      throw input_error("{} {}", path.string(), what_it_is_instead(bytes));
  }
  blaming(path.string(), [&] { inline_functions(*model); });
  if (qdq != nullptr) qdq->apply(*model);
  return model;
}

void take_in(TensorProto& tensor, const std::filesystem::path& path) {
  if (tensor.data_location() != TensorProto::EXTERNAL) return;
  tensor.set_raw_data(data_of(tensor, path).bytes);
  tensor.clear_external_data();
  tensor.clear_data_location();
}

void take_in_external_data(onnx::GraphProto& graph, const std::filesystem::path& path) {
  for (TensorProto& tensor : *graph.mutable_initializer()) take_in(tensor, path);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) take_in(*attribute.mutable_t(), path);
      if (attribute.has_g()) take_in_external_data(*attribute.mutable_g(), path);
    }
  }
}

}  // namespace

Graph read_onnx(const std::filesystem::path& path, const QdqPlan* qdq) {
  const std::shared_ptr<const onnx::ModelProto> model = read_model(path, qdq);
  Graph graph = blaming(path.string(),
                        [&] { return graph_of(model->graph(), {model, std::filesystem::absolute(path)}); });
  // A model that only calls functions need not name an opset of its own.
  for (const onnx::FunctionProto& function : model->functions()) take_opset(function.opset_import(), graph);
  take_opset(model->opset_import(), graph);
  return graph;
}

std::string quantized_onnx(const std::filesystem::path& path, const QdqPlan& qdq) {
  const std::shared_ptr<onnx::ModelProto> model = read_model(path, &qdq);
  Graph graph;
  take_opset(model->opset_import(), graph);
  if (graph.opset < qdq.least_opset())
    throw input_error(
        "{} has opset {}, and such a quantised model needs {} or later; export it again with that",
        path.string(), graph.opset, qdq.least_opset());
  // Before version 4, every initializer had to be an input.
  model->set_ir_version(std::max<std::int64_t>(model->ir_version(), 4));
  take_in_external_data(*model->mutable_graph(), std::filesystem::absolute(path));
  if (model->ByteSizeLong() > kLargestModel)
    throw InputError("the quantised model is larger than the 2 GiB that one ONNX file holds");
  return model->SerializeAsString();
}

}  // namespace kernfit
