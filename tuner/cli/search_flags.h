#pragma once

#include "tuner/cli/arguments.h"
#include "tuner/tune/search_setup.h"

namespace kernfit::cli {

/// `others`, then the flags that steer the search.
std::vector<Flag> with_search_flags(std::vector<Flag> others);
SearchOptions search_options(const Arguments& arguments);

}  // namespace kernfit::cli
