#pragma once

#include "verify/ptx_module.h"
#include "verify/verification.h"

namespace kernfit {

/// The `missing_bind` of a user kernel: a launch axis larger than 1 whose index it never reads. That is a
/// finding if threads certainly repeat each other's stores, and a warning if the kernel may share out its
/// work in another way.
void check_unread_axes(const PtxKernel& kernel, const Launch& launch, Verification& result);

}  // namespace kernfit
