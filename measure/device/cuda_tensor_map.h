#pragma once

#include "measure/device/device.h"
#include "measure/device/driver.h"

namespace kernfit {

/// The CUtensorMapDataType of the map's elements: unsigned integers, since TMA only moves their bits.
int element_type_of(const TensorMap& map);
/// The map's CUtensorMapSwizzle.
int swizzle_of(const TensorMap& map);

/// See Device::encode. It allocates nothing unless it throws.
EncodedMap encode_tensor_map(const Driver& driver, const TensorMap& map, DeviceAddress address);

}  // namespace kernfit
