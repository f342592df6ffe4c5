#pragma once

#include "verify/file_builder.h"
#include "verify/known_launch.h"

namespace kernfit {

/// A launch in the host's code. One line of source gives several if it is reached with different sizes.
struct SourceLaunch {
  /// The kernel's signature, as `common_signature` spells it.
  std::string kernel;
  KnownLaunch launch;
  /// Of the pointers that it passes.
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> unchecked;
};

/// What a source's host code does on one board.
struct HostCode {
  std::vector<SourceLaunch> launches;
  /// By the kernel's signature.
  std::map<std::string, OptIns> opt_ins;
  /// The host's own accesses to device memory.
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> unchecked;
};

/// One for each target. Where Clang is missing or cannot parse the source, each only says so in `unchecked`.
std::vector<HostCode> read_host_code(const KernelFile& file, const Toolchain& nvcc,
                                     const std::vector<Target>& targets);

}  // namespace kernfit
