#pragma once

#include "core/json.h"
#include "runtime/run/printing.h"
#include "tuner/log/record.h"
#include "verify/verification.h"

namespace kernfit::cli {

/// The keys that every command gives a record.
JsonObject record_json(const Record& record);

/// A table of where the kernel fits, then each finding in a compiler's `file:line:` form.
void print_verifications(const std::vector<Verification>& verifications);

Json verification_json(const Verification& verification);

}  // namespace kernfit::cli
