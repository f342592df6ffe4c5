#include "interop/onnxruntime/model_writer.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/text.h"

namespace kernfit::ort {
namespace {

constexpr const char* kWeightsFile = "weights";
constexpr std::size_t kMostInlineBytes = 1024;

// Protobuf's wire format. The fields' numbers below are those of onnx.proto.

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>((value & 0x7f) | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(std::uint64_t number, std::int64_t value) {
  return varint(number << 3) + varint(static_cast<std::uint64_t>(value));
}

std::string field(std::uint64_t number, std::string_view bytes) {
  return (varint((number << 3) | 2) + varint(bytes.size())).append(bytes);
}

/// `bytes` is an array of floats.
std::string float_fields(std::uint64_t number, std::string_view bytes) {
  std::string fields;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(float))
    fields.append(varint((number << 3) | 5)).append(bytes.substr(at, sizeof(float)));
  return fields;
}

std::string integer_fields(std::uint64_t number, std::string_view bytes) {
  std::string fields;
  for (std::int64_t value = 0; bytes.size() >= sizeof value; bytes.remove_prefix(sizeof value)) {
    std::memcpy(&value, bytes.data(), sizeof value);
    fields += field(number, value);
  }
  return fields;
}

std::string string_fields(std::uint64_t number, std::string_view bytes) {
  std::string fields;
  while (!bytes.empty()) {
    const std::string_view text = bytes.substr(0, bytes.find('\0'));
    fields += field(number, text);
    bytes.remove_prefix(std::min(bytes.size(), text.size() + 1));
  }
  return fields;
}

std::string_view data_of(const OrtValue* tensor) {
  return {static_cast<const char*>(get<const void*>(api().GetTensorData, tensor)),
          get<std::size_t>(api().GetTensorSizeInBytes, tensor)};
}

/// A TensorProto without its data.
std::string tensor_header(const std::string& name, const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const std::int64_t* shape = nullptr;
  std::size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(tensor, &type, &shape, &rank));
  std::string proto;
  for (const std::int64_t size : std::span(shape, rank)) proto += field(1, size);
  return proto + field(2, type) + field(8, name);
}

std::string tensor_proto(const std::string& name, const OrtValue* tensor) {
  return tensor_header(name, tensor) + field(9, data_of(tensor));
}

const OrtValue* value_of(const OrtValueInfo* initializer) {
  return get<const OrtValue*>(api().ValueInfo_GetInitializerValue, initializer);
}

std::string value_info_proto(const OrtValueInfo* value, bool with_shape) {
  std::string type = field(1, element_type_of(value));
  if (const auto dims = with_shape ? dims_of(value) : std::nullopt) {
    std::string shape;
    for (const Dim& dim : *dims) shape += field(1, dim.size >= 0 ? field(1, dim.size) : field(2, dim.symbol));
    type += field(2, shape);
  }
  return field(1, name_of(value)) + field(2, field(1, type));
}

/// Outputs get no shapes, so that kernfit trusts only its own inference.
std::string interface_fields(const Values& inputs, const Values& outputs) {
  std::string fields;
  for (const OrtValueInfo* input : inputs) fields += field(11, value_info_proto(input, true));
  for (const OrtValueInfo* output : outputs) fields += field(12, value_info_proto(output, false));
  return fields;
}

/// Its value and its AttributeType.
std::string attribute_fields(const OrtOpAttr* attribute, OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_FLOAT: return float_fields(2, bytes_of(attribute, type)) + field(20, 1);
    case ORT_OP_ATTR_INT: return integer_fields(3, bytes_of(attribute, type)) + field(20, 2);
    case ORT_OP_ATTR_STRING: return field(4, bytes_of(attribute, type)) + field(20, 3);
    case ORT_OP_ATTR_FLOATS: return float_fields(7, bytes_of(attribute, type)) + field(20, 6);
    case ORT_OP_ATTR_INTS: return integer_fields(8, bytes_of(attribute, type)) + field(20, 7);
    case ORT_OP_ATTR_STRINGS: return string_fields(9, bytes_of(attribute, type)) + field(20, 8);
    case ORT_OP_ATTR_TENSOR: {
      const Owned<OrtValue> tensor(get<OrtValue*>(api().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                   api().ReleaseValue);
      return field(5, tensor_proto("", tensor.get())) + field(20, 4);
    }
    default: throw EnvironmentError("ONNX Runtime does not give one of its attributes");
  }
}

/// The order of the model's file, and not ONNX Runtime's own. It decides which nodes kernfit fuses, and so
/// which workloads it looks for in the log.
Nodes in_file_order(Nodes nodes) {
  std::ranges::sort(nodes, {}, [](const OrtNode* node) { return get<std::size_t>(api().Node_GetId, node); });
  return nodes;
}

std::string node_proto(const OrtNode* node);

std::string subgraph_proto(const OrtGraph* graph) {
  std::string proto;
  for (const OrtNode* node : in_file_order(nodes_of(graph))) proto += field(1, node_proto(node));
  for (const OrtValueInfo* initializer :
       get_list<const OrtValueInfo*>(api().Graph_GetNumInitializers, api().Graph_GetInitializers, graph)) {
    if (!get<bool>(api().ValueInfo_IsFromOuterScope, initializer))
      proto += field(5, tensor_proto(name_of(initializer), value_of(initializer)));
  }
  return proto + interface_fields(inputs_of(graph), outputs_of(graph));
}

std::string node_proto(const OrtNode* node) {
  std::string proto;
  for (const OrtValueInfo* input : inputs_of(node)) proto += field(1, name_of(input));
  for (const OrtValueInfo* output : outputs_of(node)) proto += field(2, name_of(output));
  proto += field(3, name_of(node)) + field(4, get<const char*>(api().Node_GetOperatorType, node)) +
           field(7, domain_of(node));
  for (const OrtOpAttr* attribute :
       get_list<const OrtOpAttr*>(api().Node_GetNumAttributes, api().Node_GetAttributes, node)) {
    const auto type = get<OrtOpAttrType>(api().OpAttr_GetType, attribute);
    if (type == ORT_OP_ATTR_GRAPH) continue;
    proto += field(
        5, field(1, get<const char*>(api().OpAttr_GetName, attribute)) + attribute_fields(attribute, type));
  }
  std::vector<const OrtGraph*> subgraphs(get<std::size_t>(api().Node_GetNumSubgraphs, node));
  std::vector<const char*> names(subgraphs.size());
  if (!subgraphs.empty()) check(api().Node_GetSubgraphs(node, subgraphs.data(), names.size(), names.data()));
  for (std::size_t i = 0; i < names.size(); ++i)
    proto += field(5, field(1, names[i]) + field(6, subgraph_proto(subgraphs[i])) + field(20, 5));
  return proto;
}

}  // namespace

ModelWriter::ModelWriter(const OrtGraph* graph)
    : weights_(folder_->path() / kWeightsFile, std::ios::binary),
      versions_(field(1, get<std::int64_t>(api().Graph_GetOnnxIRVersion, graph))) {
  std::vector<const char*> domains(get<std::size_t>(api().Graph_GetNumOperatorSets, graph));
  std::vector<std::int64_t> versions(domains.size());
  check(api().Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  for (std::size_t i = 0; i < domains.size(); ++i)
    versions_ += field(8, field(1, domains[i]) + field(2, versions[i]));
}

std::string ModelWriter::fault_of(const OrtNode* node) {
  for (const Values& values : {operands_of(node), outputs_of(node)}) {
    for (const OrtValueInfo* value : values) {
      if (value == nullptr) continue;
      if (const int type = element_type_of(value); type == 0 || type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return fmt::format("'{}' is no tensor of numbers", printable(name_of(value)));
    }
  }
  try {
    encoded(node);
    return "";
  } catch (const EnvironmentError& error) {
    return error.what();
  }
}

const std::string& ModelWriter::encoded(const OrtNode* node) {
  if (!encoded_.contains(node)) encoded_.emplace(node, node_proto(node));
  return encoded_.at(node);
}

const std::string& ModelWriter::encoded(const OrtValueInfo* constant) {
  if (encoded_.contains(constant)) return encoded_.at(constant);
  const OrtValue* tensor = value_of(constant);
  const std::string_view data = data_of(tensor);
  if (data.size() <= kMostInlineBytes) return encoded_[constant] = tensor_proto(name_of(constant), tensor);
  const auto entry = [](std::string_view key, std::string_view value) {
    return field(13, field(1, key) + field(2, value));
  };
  const std::streamoff offset = weights_.tellp();
  if (!(weights_ << data).flush())
    throw environment_error("cannot write the model's weights to {}", folder_->path().string());
  return encoded_[constant] = tensor_header(name_of(constant), tensor) + entry("location", kWeightsFile) +
                              entry("offset", std::to_string(offset)) +
                              entry("length", std::to_string(data.size())) + field(14, 1);
}

std::filesystem::path ModelWriter::write(const Nodes& nodes, const Values& inputs, const Values& outputs) {
  std::string graph;
  std::set<const OrtValueInfo*> constants;
  for (const OrtNode* node : in_file_order(nodes)) {
    graph += field(1, encoded(node));
    for (const OrtValueInfo* operand : operands_of(node)) {
      if (is_constant(operand) && constants.insert(operand).second) graph += field(5, encoded(operand));
    }
  }
  std::filesystem::path path = folder_->path() / fmt::format("part{}.onnx", files_++);
  write_file(path, versions_ + field(7, graph + interface_fields(inputs, outputs)));
  return path;
}

}  // namespace kernfit::ort
