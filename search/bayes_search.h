#pragma once

#include "search/strategy.h"

namespace kernfit {

/// Either all of the spaces have estimates, or there is only one.
std::unique_ptr<Strategy> make_bayes_search(std::vector<Space> spaces, std::uint64_t seed,
                                            const Correction& correction);

}  // namespace kernfit
