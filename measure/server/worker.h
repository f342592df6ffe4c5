#pragma once

#include <functional>

#include "measure/device/device.h"

namespace kernfit {

/// The whole life of a worker process, which answers a WorkerClient. The device is opened on `hello`, so that
/// a failure to open it reaches the client as a message.
void serve_worker(const std::function<std::unique_ptr<Device>()>& open_device);

}  // namespace kernfit
