#pragma once

#include "verify/file_builder.h"
#include "verify/ptx_module.h"
#include "verify/verification.h"

namespace kernfit {

/// How the user means to launch a kernel of their file.
struct LaunchRequest {
  /// May be empty if the file has only one kernel.
  std::string kernel;
  /// May be unset if the kernel fixes its own.
  std::optional<Dim3> block;
  std::optional<Dim3> grid;
  std::int64_t dynamic_shared = 0;
};

/// Throws InputError for a damaged cubin, and where the request names no kernel of the file or several.
Verification verify_file(const KernelFile& file, const LaunchRequest& request, const Target& target,
                         Compilers& compilers);

/// The `missing_bind` of a user kernel: a launch axis larger than 1 whose index it never reads. That is a
/// finding if threads certainly repeat each other's stores, and a warning if the kernel may share out its
/// work in another way.
void check_unread_axes(const PtxKernel& kernel, const Launch& launch, Verification& result);

}  // namespace kernfit
