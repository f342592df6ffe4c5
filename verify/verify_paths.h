#pragma once

#include "verify/known_launch.h"
#include "verify/project/nvcc_flags.h"

namespace kernfit {

struct VerifyRequest {
  /// Sources, PTX, binaries, archives, compilation databases and folders.
  std::vector<std::string> paths;
  std::vector<Target> targets;
  LaunchRequest launch;
  /// For the sources that no compilation database has flags for.
  std::optional<BuildFlags> nvcc_flags;
  /// As in BuildFlags::preprocessor, for every source.
  std::vector<std::string> preprocessor;
  /// How many compiles run at once.
  int jobs = 1;
};

/// The results by file, then by target. Throws InputError for a file that is damaged, and for a path that
/// holds no kernel, or not the one that is named.
std::vector<Verification> verify_paths(const VerifyRequest& request, Compilers& compilers);

/// The targets of lists such as "t4,a100". `cuda`, if not empty, replaces their CUDA release. Throws
/// InputError.
std::vector<Target> targets_named(const std::vector<std::string>& lists, const std::string& cuda);

}  // namespace kernfit
