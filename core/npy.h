#pragma once

#include <filesystem>

#include "core/host_tensor.h"

namespace kernfit {

constexpr std::uintmax_t kLargestTensorFile = INT32_MAX;

/// NumPy's format, in either byte order and either order of axes. Throws InputError.
HostTensor read_npy(const std::filesystem::path& path);

/// The same from a file's bytes. Its errors go on from the file's name.
HostTensor parse_npy(std::string_view bytes);

/// NumPy has no bf16, so that becomes f32.
void write_npy(const std::filesystem::path& path, const HostTensor& tensor);

}  // namespace kernfit
