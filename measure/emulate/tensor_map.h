#pragma once

#include "measure/device/device.h"

namespace kernfit::emulate {

/// The Map that the twins read. Throws DeviceError where the driver's documented rules would refuse the map,
/// or the twins do not model it.
EncodedMap encode_map(const TensorMap& map, DeviceAddress address);

}  // namespace kernfit::emulate
