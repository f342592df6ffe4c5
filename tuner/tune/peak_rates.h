#pragma once

// A connected board's bandwidth and arithmetic rates. A Jetson's driver reports neither its bandwidth nor
// always its real clock, and no driver reports the rate of tensor cores.

#include "tuner/tune/trial_pipeline.h"

namespace kernfit {

struct PeakRates {
  double bytes_per_us = 0;
  /// Multiply-adds of the whole GPU. The second are in f16, with mma.sync, and are 0 without tensor cores.
  double fp32_per_us = 0;
  double tensor_per_us = 0;

  /// The target with these rates, for roofline bounds. A card's known nominal rates count where they are
  /// higher.
  [[nodiscard]] Target applied_to(Target target) const;
  [[nodiscard]] std::string text() const;
};

/// Times kernels/ops/peak_rates.cuh. `then` gets nothing if a kernel fails, as for lack of memory.
void measure_peak_rates(TrialPipeline& pipeline, std::function<void(std::optional<PeakRates>)> then);

}  // namespace kernfit
