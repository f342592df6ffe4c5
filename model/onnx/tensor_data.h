#pragma once

#include <filesystem>

#include "core/host_tensor.h"

namespace onnx {
class TensorProto;
}

namespace kernfit {

/// Throws InputError if the tensor's external data is outside the model's folder: a model from a stranger
/// must not be able to name a file elsewhere on the machine.
void require_local_data(const onnx::TensorProto& tensor);

/// From the message itself, or from a file in `folder`. Throws InputError.
HostTensor data_of(const onnx::TensorProto& tensor, const std::filesystem::path& folder);

/// A .npy file, or a TensorProto as in ONNX's test data. Throws InputError.
HostTensor read_tensor_file(const std::filesystem::path& path);

}  // namespace kernfit
