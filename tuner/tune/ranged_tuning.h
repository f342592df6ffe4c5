#pragma once

// A model with ranges is tuned at its largest sizes first. That chooses its cover, and only the layers of
// that cover are then tuned at smaller sizes.

#include "tuner/tune/tune.h"

namespace kernfit {

/// Opens the measurement context anew.
using Reopen = std::function<MeasurementContext()>;
/// The keys of the jobs that a build would take now; empty for all.
using CoverKeys = std::function<std::set<std::string>()>;

/// The smaller sizes of the layers with these keys: as many as fit the time, and at least every second
/// halving.
std::vector<Task> affordable_tasks(const std::map<std::string, RangedTask>& ranged,
                                   const std::set<std::string>& keys, double trials_a_second, Seconds left);

/// As `tune` for the `largest` tasks, and then for the smaller sizes of this shard, which count as
/// alternatives. Those are as many as the time allows.
TuneResult tune_ranges(const std::vector<Task>& largest, const std::map<std::string, RangedTask>& ranged,
                       const Shard& shard, MeasurementContext measurement, const Reopen& reopen,
                       const CoverKeys& cover, TuningLog& log, const TuneOptions& options);

}  // namespace kernfit
