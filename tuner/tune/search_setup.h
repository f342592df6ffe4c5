#pragma once

#include "search/strategy.h"

namespace kernfit {

/// How a run chooses its trials.
struct SearchOptions {
  std::uint64_t seed = 0;
  StrategyKind strategy = StrategyKind::Bayes;
  /// A task that has any of these families searches only those.
  std::vector<std::string> families;
};

}  // namespace kernfit
