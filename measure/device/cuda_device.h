#pragma once

#include "measure/device/device.h"
#include "measure/device/driver.h"

namespace kernfit {

/// When a GPU is current: from now on in the thread that opens it, or only within each DeviceScope.
enum class Binding { ToThisThread, InScopes };

/// A GPU through the driver API, which is opened at run time. Throws EnvironmentError, with the remedy, where
/// there is no driver or no such GPU.
std::unique_ptr<Device> open_cuda_device(int ordinal, Binding binding = Binding::ToThisThread);

void launch_kernel(const Driver& driver, const Call& call, void* stream);

/// See Device::record.
std::unique_ptr<CallGraph> record_cuda_graph(const Driver& driver, std::span<const Call> calls,
                                             const std::vector<std::vector<std::size_t>>& after);

/// The CUtensorMapDataType of the map's elements: unsigned integers, since TMA only moves their bits.
int element_type_of(const TensorMap& map);
/// The map's CUtensorMapSwizzle.
int swizzle_of(const TensorMap& map);

/// See Device::encode. It allocates nothing unless it throws.
EncodedMap encode_tensor_map(const Driver& driver, const TensorMap& map, DeviceAddress address);

}  // namespace kernfit
