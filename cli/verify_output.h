#pragma once

#include "core/json.h"
#include "verify/verification.h"

namespace kernfit::cli {

/// A finding or a warning, which stands for all that differ from it only in their kernel.
struct Remark {
  const Verification* result;
  const Finding* finding;
  bool is_warning = false;
  std::int64_t count = 1;

  /// Such as ", in scale and 2 more".
  [[nodiscard]] std::string kernels() const;
};

/// They point into `results`.
std::vector<Remark> remarks_of(const std::vector<Verification>& results);

/// A sentence for each thing that was not checked.
std::vector<std::string> unchecked_notes(const std::vector<Verification>& results);

/// A table of where the kernels fit, then each finding in a compiler's `file:line:` form.
void print_verifications(const std::vector<Verification>& results);

void print_verifications_json(const std::vector<Verification>& results);

}  // namespace kernfit::cli
