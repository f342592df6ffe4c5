#pragma once

#include "core/plan.h"
#include "interop/t1/config_space.h"

namespace kernfit::t1 {

/// A KernelSpecification's block, grid and dynamic shared memory, for any config.
class LaunchSizes {
 public:
  /// Throws InputError.
  LaunchSizes(const Entry& kernel, const ConfigSpace& space);

  /// The launch's sizes alone, without a kernel or arguments. A size may be 0 or less.
  [[nodiscard]] Launch at(KnobValues values) const;

 private:
  /// Whatever is unset counts as 1.
  struct Axis {
    std::optional<Formula> block;
    /// The grid is this over the product of the divisors, rounded up.
    std::optional<Formula> extent;
    std::vector<Formula> divisors;
  };

  std::array<Axis, 3> axes_;
  std::optional<Formula> shared_;
};

}  // namespace kernfit::t1
