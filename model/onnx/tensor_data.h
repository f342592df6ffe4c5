#pragma once

#include <filesystem>

#include "core/host_tensor.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace kernfit {

/// Throws InputError if the tensor's external data is outside the model's folder: a model from a stranger
/// must not be able to name a file elsewhere on the machine.
void require_local_data(const onnx::TensorProto& tensor);

// From the message itself, or from a file beside `model`. These throw InputError.
HostTensor data_of(const onnx::TensorProto& tensor, const std::filesystem::path& model);
HostTensor data_of(const onnx::SparseTensorProto& tensor, const std::filesystem::path& model);
/// Throws what data_of would for a type or a weights file, but reads nothing.
void require_data(const onnx::TensorProto& tensor, const std::filesystem::path& model);

/// A .npy file, or a TensorProto as in ONNX's test data. Throws InputError.
HostTensor read_tensor_file(const std::filesystem::path& path);

}  // namespace kernfit
