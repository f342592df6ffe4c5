#pragma once

#include "tests/support/random_cases.h"

namespace kernfit::test {

/// A random case's kernel, made for a range that ends at its workload, with the plan of a run at random sizes
/// within that. `operation` is the workload of that run.
RandomCase ranged_case(const std::string& op, const std::string& family, const Target& target,
                       std::int64_t most_flops, std::uint64_t seed);

}  // namespace kernfit::test
