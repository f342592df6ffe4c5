#pragma once

#include <filesystem>
#include <map>

#include "core/host_tensor.h"

namespace kernfit::cli {

using Tensors = std::map<std::string, HostTensor>;

/// Reads each `NAME=FILE`, or a bare `FILE` as the next input in order. Throws InputError.
Tensors read_inputs(const std::vector<std::string>& flags, const std::vector<std::string>& names,
                    HostTensor (*read_tensor)(const std::filesystem::path&));

}  // namespace kernfit::cli
