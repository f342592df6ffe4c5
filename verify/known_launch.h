#pragma once

#include <array>

#include "verify/source_line.h"
#include "verify/verification.h"

namespace kernfit {

/// The sizes along x, y and z that are constants.
using KnownDims = std::array<std::optional<std::int64_t>, 3>;

/// What the host allows a kernel with cudaFuncSetAttribute.
struct OptIns {
  /// Dynamic shared bytes; INT64_MAX where the amount is no constant.
  std::int64_t shared = 0;
  bool large_cluster = false;

  bool operator==(const OptIns&) const = default;
};

/// As much of a launch as the flags, the host code or Triton's metadata tell.
struct KnownLaunch {
  KnownDims grid;
  KnownDims block;
  std::optional<std::int64_t> shared;
  bool cooperative = false;
  /// Set at the launch, and not in the kernel.
  std::optional<Dim3> cluster;
  /// Unset where the host code is not in sight.
  std::optional<OptIns> opted_in;
  /// Whether some of the host code that is in sight could not be followed.
  bool may_opt_in_unseen = false;
  /// Unset unless the launch is in the source.
  SourceLine where;
  /// Whether the host may decide by the board not to get here.
  bool guarded = false;

  bool operator==(const KnownLaunch&) const = default;
};

/// The flags that choose kernels and say how they are launched.
struct LaunchRequest {
  /// Empty for every kernel.
  std::string kernel;
  std::optional<Dim3> block;
  std::optional<Dim3> grid;
  std::optional<std::int64_t> dynamic_shared;
  bool cooperative = false;

  /// What the request states replaces what `launch` has.
  [[nodiscard]] KnownLaunch applied_to(KnownLaunch launch) const;
};

/// What is known of a kernel's code, besides its resources.
struct KernelTraits {
  /// Whether an assembler has placed its static shared memory.
  bool static_shared_accepted = true;
  bool may_use_dynamic_shared = true;
  /// Whether it calls grid.sync().
  bool synchronises_grid = false;
};

/// Checks the launch against the limits of `result.target`, and of `result.resources` where it has them. A
/// size that is not known counts as the least that it can be, and is listed as unchecked.
void check_known_launch(const KnownLaunch& known, const KernelTraits& traits, Verification& result);

}  // namespace kernfit
