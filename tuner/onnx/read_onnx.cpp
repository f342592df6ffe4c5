#include "tuner/onnx/read_onnx.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

using onnx::TensorProto;

/// Protobuf's own limit. Larger models keep their weights in external files.
constexpr std::uintmax_t kLargestModel = INT32_MAX;
constexpr std::int64_t kLargestSize = std::int64_t{1} << 40;

double half_value(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 0x1f);
  const double fraction = bits & 0x3ff;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0x1f) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

/// From the raw bytes if there are any, else from the field that holds this type.
template <class Stored, class Field>
std::vector<double> numbers_of(const TensorProto& tensor, const Field& field) {
  if (!tensor.has_raw_data()) return {field.begin(), field.end()};
  std::vector<double> numbers(tensor.raw_data().size() / sizeof(Stored));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Stored value{};
    std::memcpy(&value, tensor.raw_data().data() + i * sizeof value, sizeof value);
    numbers[i] = static_cast<double>(value);
  }
  return numbers;
}

std::optional<std::vector<double>> values_of(const TensorProto& tensor) {
  switch (tensor.data_type()) {
    case TensorProto::FLOAT: return numbers_of<float>(tensor, tensor.float_data());
    case TensorProto::DOUBLE: return numbers_of<double>(tensor, tensor.double_data());
    case TensorProto::INT64: return numbers_of<std::int64_t>(tensor, tensor.int64_data());
    case TensorProto::INT32: return numbers_of<std::int32_t>(tensor, tensor.int32_data());
    case TensorProto::INT8: return numbers_of<std::int8_t>(tensor, tensor.int32_data());
    case TensorProto::UINT8:
    case TensorProto::BOOL: return numbers_of<std::uint8_t>(tensor, tensor.int32_data());
    case TensorProto::FLOAT16:
    case TensorProto::BFLOAT16: {
      std::vector<double> numbers = numbers_of<std::uint16_t>(tensor, tensor.int32_data());
      for (double& number : numbers) {
        const auto bits = static_cast<unsigned>(to_integer(number));
        number =
            tensor.data_type() == TensorProto::FLOAT16 ? half_value(bits) : std::bit_cast<float>(bits << 16);
      }
      return numbers;
    }
    default: return std::nullopt;
  }
}

/// A model from a stranger must not be able to name a file elsewhere on the machine.
void require_local_data(const TensorProto& tensor) {
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() != "location") continue;
    std::string location = entry.value();
    std::ranges::replace(location, '\\', '/');
    const std::filesystem::path path = std::filesystem::path(location).lexically_normal();
    if (path.is_absolute() || (!path.empty() && *path.begin() == "..") || location.find(':') == 1) {
      throw InputError(fmt::format("the external data of '{}' is at '{}', outside the model's folder",
                                   printable(tensor.name()), printable(entry.value())));
    }
  }
}

Tensor tensor_of(const TensorProto& proto) {
  require_local_data(proto);
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0 || size > kLargestSize; })) {
    throw InputError(fmt::format("the tensor '{}' has the impossible shape {}", printable(proto.name()),
                                 shape_text(shape)));
  }
  Tensor tensor{proto.data_type(), shape, true};
  if (product(shape) <= kMostFoldedValues) {
    tensor.values = values_of(proto);
    if (tensor.values && std::ssize(*tensor.values) != product(shape)) tensor.values.reset();
  }
  return tensor;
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

Graph graph_of(const onnx::GraphProto& proto);

Attribute attribute_of(const onnx::AttributeProto& proto) {
  Attribute attribute{.text = proto.s()};
  if (proto.has_f()) attribute.numbers.push_back(proto.f());
  if (proto.has_i()) attribute.numbers.push_back(static_cast<double>(proto.i()));
  attribute.numbers.insert(attribute.numbers.end(), proto.floats().begin(), proto.floats().end());
  attribute.numbers.insert(attribute.numbers.end(), proto.ints().begin(), proto.ints().end());
  // Writers that follow proto3 leave a zero out.
  const bool scalar =
      proto.type() == onnx::AttributeProto::INT || proto.type() == onnx::AttributeProto::FLOAT;
  if (scalar && attribute.numbers.empty()) attribute.numbers.push_back(0);
  if (proto.has_t()) attribute.tensor = tensor_of(proto.t());
  if (proto.has_g()) attribute.graph = std::make_shared<Graph>(graph_of(proto.g()));
  return attribute;
}

Graph graph_of(const onnx::GraphProto& proto) {
  Graph graph;
  for (const TensorProto& initializer : proto.initializer())
    graph.tensors[initializer.name()] = tensor_of(initializer);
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
      node.attributes[attribute.name()] = attribute_of(attribute);
    graph.nodes.push_back(std::move(node));
  }
  return graph;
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

}  // namespace

Graph read_onnx(const std::filesystem::path& path) {
  onnx::ModelProto model;
  {
    const std::string bytes = read_file(path, kLargestModel);
    // A file that was cut between two fields still parses, but the opsets come after the graph.
    if (!model.ParseFromString(bytes) || !model.has_graph() ||
        (model.ir_version() >= 3 && model.opset_import().empty())) {
      throw InputError(fmt::format("{} {}", path.string(), what_it_is_instead(bytes)));
    }
  }
  try {
    return graph_of(model.graph());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace kernfit
