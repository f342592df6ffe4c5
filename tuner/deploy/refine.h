#pragma once

#include "measure/device/device.h"
#include "tuner/deploy/assemble.h"

namespace kernfit {

/// Tries each task's other finalists inside the whole model, with a real run's cache contents and
/// programmatic dependent launch, and keeps those that make the model faster. The costliest tasks come first.
/// Throws EnvironmentError if the device is not the one that the layers were tuned on.
Built assemble_refined(lowering::Network network, const KernelSources& sources, Device& device, Seconds time);

}  // namespace kernfit
