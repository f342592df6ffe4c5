#pragma once

#include "cli/doctor.h"
#include "tuner/tune/trial_pipeline.h"

namespace kernfit {

/// Measures the bandwidth and the arithmetic rates.
Diagnosis test_rates(TrialPipeline& pipeline);

// Both give a diagnosis for each thing that they try, and throw EnvironmentError if the board cannot go on.

/// Launches at each of the verifier's limits, and one step beyond.
std::vector<Diagnosis> test_limits(const MeasurementContext& measurement);

/// Runs and checks a kernel of each family that suits the board.
std::vector<Diagnosis> test_families(const MeasurementContext& measurement);

}  // namespace kernfit
