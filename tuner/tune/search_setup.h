#pragma once

#include <cstdint>

namespace kernfit {

/// How a run chooses its trials.
struct SearchOptions {
  std::uint64_t seed = 0;
};

}  // namespace kernfit
