#pragma once

// A kernel as a row of the table `kernels`. Its digest is a key of the plan's JSON, so it is written and
// deleted with the row, and releases that know no digest still read and write the log.

#include <SQLiteCpp/Statement.h>

#include "tuner/log/record.h"

namespace kernfit {

/// The text of the column `plan`. The digest also covers the workload, so a kernel cannot pass for another's.
std::string plan_column(const StoredKernel& kernel, const std::string& workload);

/// From a row of schedule, plan, source and cubin. Nothing if it is damaged.
std::optional<StoredKernel> kernel_in_row(const SQLite::Statement& row, const std::string& workload);

}  // namespace kernfit
