#pragma once

#include "tuner/deploy/kernels.h"
#include "tuner/deploy/memory_plan.h"
#include "tuner/runtime/bundle.h"

namespace kernfit {

struct Built {
  Bundle bundle;
  MemoryPlan memory;
  std::vector<std::string> notices;
};

/// Chooses the kernels, packs the weights and lays the memory out. Throws NotTuned.
Built assemble(lowering::Network network, const KernelSources& sources);

}  // namespace kernfit
