#pragma once

#include "measure/device/device.h"

namespace kernfit {

/// When a GPU is current: from now on in the thread that opens it, or only within each DeviceScope.
enum class Binding { ToThisThread, InScopes };

/// A GPU through the driver API, which is opened at run time. Throws EnvironmentError, with the remedy, where
/// there is no driver or no such GPU.
std::unique_ptr<Device> open_cuda_device(int ordinal, Binding binding = Binding::ToThisThread);

}  // namespace kernfit
