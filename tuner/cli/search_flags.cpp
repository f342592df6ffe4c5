#include "tuner/cli/search_flags.h"

namespace kernfit::cli {

std::vector<Flag> with_search_flags(std::vector<Flag> others) {
  others.push_back({"seed", "N", "seeds the search and the test data (default 0)"});
  return others;
}

SearchOptions search_options(const Arguments& arguments) {
  return {.seed = static_cast<std::uint64_t>(arguments.integer("seed", 0, INT64_MAX).value_or(0))};
}

}  // namespace kernfit::cli
