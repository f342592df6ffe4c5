#pragma once

#include <map>

#include "measure/device/device.h"

namespace kernfit::emulate {

/// The size of each allocation, by its address.
using Allocations = std::map<DeviceAddress, std::int64_t>;

/// Warps run one at a time, each as far as it can before the next starts, so a missing barrier shows as a
/// wrong result in one of the two orders.
enum class ThreadOrder { Forward, Backward };

/// Runs a launch block by block, with each thread as a fiber. Throws DeviceError for an access outside shared
/// memory or the allocations, a misaligned one, or a barrier that not every thread reaches.
void run_blocks(const Call& call, const Allocations& allocations, ThreadOrder order);

}  // namespace kernfit::emulate
