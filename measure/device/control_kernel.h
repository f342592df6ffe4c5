#pragma once

#include "measure/device/device.h"

namespace kernfit {

/// The host's side of measure/device/control.cuh. Members throw DeviceError.
class ControlKernel {
 public:
  /// Runs it for a while, which wakes a GPU that idles at a low clock.
  ControlKernel(Device& device, const Binary& binary);

  double time_us();

 private:
  Device& device_;
  std::unique_ptr<Module> module_;
  Call call_;
};

}  // namespace kernfit
