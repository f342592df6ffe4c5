#pragma once

#include "verify/known_launch.h"
#include "verify/ptx/ptx_module.h"

namespace kernfit {

/// The `missing_bind` of a user kernel: threads or blocks that differ on one axis of the launch, and do each
/// other's work. That is a finding where it is certain, and a warning where the kernel may mean it.
void check_binds(const PtxModule& ptx, const PtxKernel& kernel, const KnownLaunch& launch,
                 Verification& result);

}  // namespace kernfit
