#pragma once

#include "tuner/log/record.h"

namespace kernfit {

/// Keeps one record for each config, and only the most trusted mode: measured records outrank all others.
/// Throws InputError unless those are of one workload on one device.
std::vector<Record> of_one_problem(std::vector<Record> records);

/// A T4 result file of such records, which `--replay` and other tuners read.
std::string t4_results(const std::vector<Record>& records);

/// A C header with a `#define` for each parameter. Throws InputError for a built-in operator.
std::string defines_header(const Record& winner);

}  // namespace kernfit
