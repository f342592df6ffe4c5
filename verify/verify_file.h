#pragma once

#include "verify/file_builder.h"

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

}  // namespace kernfit
