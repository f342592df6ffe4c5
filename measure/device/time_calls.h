#pragma once

#include "core/timing.h"
#include "kernfit/measurement.h"
#include "measure/device/device.h"

namespace kernfit {

/// The time of one round of the calls. Throws DeviceError.
Measurement time_calls(Device& device, std::span<const Call> calls, const Timing& timing);

}  // namespace kernfit
