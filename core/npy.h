#pragma once

#include <filesystem>

#include "core/host_tensor.h"

namespace kernfit {

constexpr std::uintmax_t kLargestTensorFile = INT32_MAX;

/// NumPy's format, in either byte order and either order of axes. Throws InputError.
HostTensor read_npy(const std::filesystem::path& path);

/// NumPy has no bf16, so that becomes f32.
void write_npy(const std::filesystem::path& path, const HostTensor& tensor);

}  // namespace kernfit
