#pragma once

#include "search/strategy.h"

namespace kernfit {

/// How a run chooses its trials.
struct SearchOptions {
  std::uint64_t seed = 0;
  StrategyKind strategy = StrategyKind::Bayes;
};

}  // namespace kernfit
