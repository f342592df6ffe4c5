#include "model/onnx/tensor_data.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/npy.h"
#include "core/text.h"
#include "model/graph/graph.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

/// A few bytes of a file can stand for a sparse tensor of any size.
constexpr std::int64_t kLargestSparseBytes = std::int64_t{1} << 28;

std::string external(const TensorProto& tensor, std::string_view key) {
  std::string found;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == key) found = entry.value();
  }
  std::ranges::replace(found, '\\', '/');
  return found;
}

bool leaves_folder(const fs::path& relative) {
  return relative.is_absolute() || (!relative.empty() && *relative.begin() == "..");
}

[[noreturn]] void refuse_location(const TensorProto& tensor) {
  throw input_error("the external data of '{}' is at '{}', outside the model's folder",
                    printable(tensor.name()), printable(external(tensor, "location")));
}

/// The file of a tensor's external data, and the offset in it.
std::pair<fs::path, std::int64_t> locate(const TensorProto& tensor, const fs::path& model,
                                         std::int64_t size) {
  const fs::path path = model.parent_path() / external(tensor, "location");
  std::error_code error;
  const std::uintmax_t available = fs::file_size(path, error);
  if (error)
    throw input_error("cannot read the weights file {}: {}", printable(path.string()), error.message());
  // A link may lead only where the model's own link does, as in a Hugging Face cache, which keeps all files
  // in one folder.
  if (leaves_folder(fs::relative(path, model.parent_path())) &&
      fs::canonical(path).parent_path() != fs::canonical(model).parent_path())
    refuse_location(tensor);
  const std::int64_t offset = parse_integer(external(tensor, "offset")).value_or(0);
  if (offset < 0 || std::cmp_greater(saturating_add(offset, size), available))
    throw input_error("the weights file {} is cut off before the end of '{}'", printable(path.string()),
                      printable(tensor.name()));
  return {path, offset};
}

/// Without its bytes.
HostTensor header_of(const TensorProto& tensor) {
  require_local_data(tensor);
  const std::optional<DType> dtype = dtype_of(tensor.data_type());
  if (!dtype)
    throw input_error("the tensor '{}' has {}, which is not supported", printable(tensor.name()),
                      type_name(tensor.data_type()));
  HostTensor data{*dtype, {tensor.dims().begin(), tensor.dims().end()}};
  if (std::ranges::any_of(data.shape, [](std::int64_t size) { return size < 0; }))
    throw input_error("the tensor '{}' has the impossible shape {}", printable(tensor.name()),
                      shape_text(data.shape));
  return data;
}

std::int64_t bytes_of(const HostTensor& data) {
  return saturating_multiply(data.elements(), size_of(data.dtype));
}

std::string external_bytes(const TensorProto& tensor, const fs::path& model, std::int64_t size) {
  const auto [path, offset] = locate(tensor, model, size);
  std::string bytes(static_cast<std::size_t>(size), '\0');
  if (!std::ifstream(path, std::ios::binary).seekg(offset).read(bytes.data(), size))
    throw input_error("cannot read the weights file {}", printable(path.string()));
  return bytes;
}

/// A narrow element is the low bytes of its field's number.
template <class Field>
std::string field_bytes(const Field& field, DType dtype) {
  std::string bytes;
  for (const auto& number : field)
    bytes.append(reinterpret_cast<const char*>(&number), static_cast<std::size_t>(size_of(dtype)));
  return bytes;
}

std::string inline_bytes(const TensorProto& tensor, DType dtype) {
  if (tensor.has_raw_data()) return tensor.raw_data();
  if (dtype == DType::F32) return field_bytes(tensor.float_data(), dtype);
  if (dtype == DType::F64) return field_bytes(tensor.double_data(), dtype);
  if (dtype == DType::I64) return field_bytes(tensor.int64_data(), dtype);
  return dtype == DType::U32 || dtype == DType::U64 ? field_bytes(tensor.uint64_data(), dtype)
                                                    : field_bytes(tensor.int32_data(), dtype);
}

}  // namespace

void require_local_data(const TensorProto& tensor) {
  const std::string location = external(tensor, "location");
  if (leaves_folder(fs::path(location).lexically_normal()) || location.find(':') == 1)
    refuse_location(tensor);
}

void require_data(const TensorProto& tensor, const fs::path& model) {
  const HostTensor header = header_of(tensor);
  if (tensor.data_location() == TensorProto::EXTERNAL) locate(tensor, model, bytes_of(header));
}

HostTensor data_of(const onnx::SparseTensorProto& tensor, const fs::path& model) {
  const HostTensor values = data_of(tensor.values(), model);
  const HostTensor indices = data_of(tensor.indices(), model);
  HostTensor dense{values.dtype, {tensor.dims().begin(), tensor.dims().end()}};
  // An index is a row-major position, or else a number for each axis.
  const Shape sizes = indices.shape.size() == 2 ? dense.shape : Shape{dense.elements()};
  const std::string name = printable(tensor.values().name());
  if (std::cmp_greater(bytes_of(dense), kLargestSparseBytes) ||
      indices.elements() != values.elements() * std::ssize(sizes))
    throw input_error(
        "the sparse tensor '{}' stands for more than {} MiB, or its indices do not suit its values", name,
        kLargestSparseBytes >> 20);
  dense.bytes.resize(static_cast<std::size_t>(bytes_of(dense)));
  const auto size = static_cast<std::size_t>(size_of(dense.dtype));
  for (std::int64_t i = 0, next = 0; i < values.elements(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t side : sizes) {
      const std::int64_t index = to_integer(indices.at(next++));
      if (index < 0 || index >= side)
        throw input_error("the sparse tensor '{}' has an index out of range", name);
      position = position * side + index;
    }
    dense.bytes.replace(static_cast<std::size_t>(position) * size, size, values.bytes,
                        static_cast<std::size_t>(i) * size, size);
  }
  return dense;
}

HostTensor data_of(const TensorProto& tensor, const fs::path& model) {
  HostTensor data = header_of(tensor);
  const std::int64_t size = bytes_of(data);
  data.bytes = tensor.data_location() == TensorProto::EXTERNAL ? external_bytes(tensor, model, size)
                                                               : inline_bytes(tensor, data.dtype);
  if (std::ssize(data.bytes) != size)
    throw input_error("the tensor '{}' has {} bytes of data, which is not what {} takes",
                      printable(tensor.name()), data.bytes.size(), data.type_text());
  return data;
}

HostTensor read_tensor_file(const fs::path& path) {
  if (lower_case(path.extension().string()) != ".pb") return read_npy(path);
  TensorProto tensor;
  if (!tensor.ParseFromString(read_file(path, kLargestTensorFile)) || !tensor.has_data_type())
    throw input_error("{} is not an ONNX tensor", path.string());
  return data_of(tensor, fs::absolute(path));
}

}  // namespace kernfit
