#pragma once

#include "measure/device/device.h"
#include "measure/device/driver.h"

namespace kernfit {

/// See Device::record.
std::unique_ptr<CallGraph> record_cuda_graph(const Driver& driver, std::span<const Call> calls,
                                             const std::vector<std::vector<std::size_t>>& after);

}  // namespace kernfit
