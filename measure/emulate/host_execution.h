#pragma once

#include <map>

#include "measure/device/device.h"

namespace kernfit::emulate {

/// The size of each allocation, by its address.
using Allocations = std::map<DeviceAddress, std::int64_t>;

/// Warps run one at a time, each as far as it can before the next starts, so a missing barrier shows as a
/// wrong result in one of the two orders.
enum class ThreadOrder { Forward, Backward };

/// Runs a launch block by block, with each thread as a fiber. Throws DeviceError for an access outside shared
/// memory or the allocations, a misaligned one, or a barrier that not every thread reaches.
void run_blocks(const Call& call, const Allocations& allocations, ThreadOrder order);

/// Compiles emitted CUDA for the CPU, as it would be preprocessed for `arch`, with the compiler that CXX
/// names or else `c++`. Its kernel handles point to a Kernel. Throws EnvironmentError with the compiler's
/// message.
std::unique_ptr<Module> compile_for_host(const std::string& source, std::int64_t arch);

/// The Map that the twins read. Throws DeviceError where the driver's documented rules would refuse the map,
/// or the twins do not model it.
EncodedMap encode_map(const TensorMap& map, DeviceAddress address);

}  // namespace kernfit::emulate
