#pragma once

#include "measure/device/device.h"

namespace kernfit::emulate {

/// Compiles emitted CUDA for the CPU, as it would be preprocessed for `arch`, with the compiler that CXX
/// names or else `c++`. Its kernel handles point to a Kernel. Throws EnvironmentError with the compiler's
/// message.
std::unique_ptr<Module> compile_for_host(const std::string& source, std::int64_t arch);

}  // namespace kernfit::emulate
