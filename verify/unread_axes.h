#pragma once

#include "core/plan.h"
#include "kernfit/verdict.h"
#include "verify/ptx_module.h"

namespace kernfit {

struct UnreadAxes {
  /// Axes whose threads certainly repeat each other's stores.
  std::vector<Finding> findings;
  /// Axes that are never read either, in a kernel that may share out its work in another way.
  std::vector<Finding> warnings;
};

/// The `missing_bind` of a user kernel: a launch axis larger than 1 whose index it never reads.
UnreadAxes find_unread_axes(const PtxKernel& kernel, const Launch& launch);

}  // namespace kernfit
