#pragma once

#include "measure/device/device.h"

namespace kernfit {

/// A GPU through the driver API, which is opened at run time. Throws EnvironmentError, with the remedy, where
/// there is no driver or no such GPU.
std::unique_ptr<Device> open_cuda_device(int ordinal);

}  // namespace kernfit
