#include "interop/onnxruntime/graph.h"

#include "core/text.h"

namespace kernfit::ort {
namespace {

std::string text(const char* maybe_null) { return maybe_null != nullptr ? maybe_null : ""; }

const OrtTensorTypeAndShapeInfo* tensor_type_of(const OrtValueInfo* value) {
  const OrtTypeInfo* type = nullptr;
  const Owned<OrtStatus> has_none(api().GetValueInfoTypeInfo(value, &type), api().ReleaseStatus);
  if (has_none || type == nullptr || get<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    return nullptr;
  return get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
}

}  // namespace

Nodes nodes_of(const OrtGraph* graph) {
  return get_list<const OrtNode*>(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

Values inputs_of(const OrtGraph* graph) {
  return get_list<const OrtValueInfo*>(api().Graph_GetNumInputs, api().Graph_GetInputs, graph);
}

Values outputs_of(const OrtGraph* graph) {
  return get_list<const OrtValueInfo*>(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph);
}

std::string model_path_of(const OrtGraph* graph) {
  return text(get<const char*>(api().Graph_GetModelPath, graph));
}

Values inputs_of(const OrtNode* node) {
  return get_list<const OrtValueInfo*>(api().Node_GetNumInputs, api().Node_GetInputs, node);
}

Values implicit_inputs_of(const OrtNode* node) {
  return get_list<const OrtValueInfo*>(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
}

Values operands_of(const OrtNode* node) {
  Values operands = inputs_of(node);
  for (const OrtValueInfo* value : implicit_inputs_of(node)) operands.push_back(value);
  std::erase(operands, nullptr);
  return operands;
}

Values outputs_of(const OrtNode* node) {
  return get_list<const OrtValueInfo*>(api().Node_GetNumOutputs, api().Node_GetOutputs, node);
}

std::string name_of(const OrtNode* node) { return text(get<const char*>(api().Node_GetName, node)); }

std::string domain_of(const OrtNode* node) { return text(get<const char*>(api().Node_GetDomain, node)); }

std::string op_of(const OrtNode* node) {
  const std::string domain = domain_of(node);
  const std::string op = text(get<const char*>(api().Node_GetOperatorType, node));
  return domain.empty() || domain == "ai.onnx" ? op : domain + "." + op;
}

bool has_provider(const OrtNode* node) { return !text(get<const char*>(api().Node_GetEpName, node)).empty(); }

std::string describe(const OrtNode* node) {
  std::string label = name_of(node);
  if (const Values outputs = outputs_of(node); label.empty() && !outputs.empty())
    label = name_of(outputs.front());
  return fmt::format("{} node '{}'", printable(op_of(node)), printable(label));
}

const OrtOpAttr* find_attribute(const OrtNode* node, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  const Owned<OrtStatus> has_none(api().Node_GetAttributeByName(node, name, &attribute), api().ReleaseStatus);
  return has_none ? nullptr : attribute;
}

std::string bytes_of(const OrtOpAttr* attribute, OrtOpAttrType type) {
  std::size_t size = 0;
  // It fails for lack of room, and says how much it needs.
  api().ReleaseStatus(api().ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  check(api().ReadOpAttr(attribute, type, bytes.data(), bytes.size(), &size));
  return bytes;
}

std::string name_of(const OrtValueInfo* value) {
  return value != nullptr ? text(get<const char*>(api().GetValueInfoName, value)) : "";
}

bool is_constant(const OrtValueInfo* value) {
  return get<bool>(api().ValueInfo_IsConstantInitializer, value);
}

int element_type_of(const OrtValueInfo* value) {
  const OrtTensorTypeAndShapeInfo* type = tensor_type_of(value);
  return type != nullptr ? static_cast<int>(get<ONNXTensorElementDataType>(api().GetTensorElementType, type))
                         : 0;
}

std::optional<std::vector<Dim>> dims_of(const OrtValueInfo* value) {
  const OrtTensorTypeAndShapeInfo* type = tensor_type_of(value);
  if (type == nullptr || !api().TensorTypeAndShape_HasShape(type)) return std::nullopt;
  const auto sizes = get_list<std::int64_t>(api().GetDimensionsCount, api().GetDimensions, type);
  const auto symbols = get_list<const char*>(api().GetDimensionsCount, api().GetSymbolicDimensions, type);
  std::vector<Dim> dims(sizes.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = {sizes[axis], text(symbols[axis])};
  return dims;
}

}  // namespace kernfit::ort
