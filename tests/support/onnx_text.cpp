#include "tests/support/onnx_text.h"

#include <onnx/defs/parser.h>

namespace kernfit::test {

std::string save_model(const Workspace& folder, const std::string& graph, const std::string& location,
                       int opset) {
  onnx::ModelProto model;
  const std::string text =
      R"(<ir_version: 7, opset_import: ["" : )" + std::to_string(opset) + "]> model " + graph;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    if (!input.name().starts_with('w')) continue;
    onnx::TensorProto& weight = *model.mutable_graph()->add_initializer();
    weight.set_name(input.name());
    weight.set_data_type(input.type().tensor_type().elem_type());
    for (const auto& dim : input.type().tensor_type().shape().dim()) weight.add_dims(dim.dim_value());
    weight.set_data_location(onnx::TensorProto::EXTERNAL);
    weight.add_external_data()->set_key("location");
    weight.mutable_external_data(0)->set_value(location);
  }
  return folder.write("model.onnx", model.SerializeAsString());
}

}  // namespace kernfit::test
