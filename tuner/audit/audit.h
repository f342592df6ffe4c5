#pragma once

#include "tuner/log/tuning_log.h"
#include "verify/verification.h"

namespace kernfit {

/// Whether a logged kernel fits another board or toolchain.
struct Audit {
  std::vector<Finding> findings;
  /// Why the kernel could not be checked. Empty if it was.
  std::string unchecked;
  /// Empty where nothing was compiled.
  std::string compiler;
  /// False where the board's own compiler may allocate other resources.
  bool exact = true;
};

/// Compiles each context's winner for the target from its stored source, on all cores, and verifies its
/// stored plan. Throws EnvironmentError if no compiler suits the target.
void audit_winners(const TuningLog& log, const RecordFilter& filter, const Target& target,
                   Compilers& compilers, const std::function<void(const Record&, const Audit&)>& report);

}  // namespace kernfit
