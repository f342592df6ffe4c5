#pragma once

#include "measure/device/device.h"
#include "runtime/bundle.h"

namespace kernfit {

/// An emulated GPU of the bundle's architecture, for a library that any thread may call: all such devices
/// take turns, a DeviceScope at a time.
std::shared_ptr<Device> open_emulator(const Bundle& bundle);

}  // namespace kernfit
