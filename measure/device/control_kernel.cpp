#include "measure/device/control_kernel.h"

#include <algorithm>

namespace kernfit {

ControlKernel::ControlKernel(Device& device, const Binary& binary)
    : device_(device),
      module_(device.load(binary)),
      call_{module_->kernel("control", 0), {device.report().properties.at("sm_count"), 1, 1}, {128, 1, 1}} {
  call_.add(DeviceAddress{0}, 1.0F);
  device_.time({&call_, 1}, 20, 15);
}

double ControlKernel::time_us() {
  // The fastest replay shows the clock: throttling slows every replay, and noise only some.
  return std::ranges::min(device_.time({&call_, 1}, 2, 3));
}

}  // namespace kernfit
