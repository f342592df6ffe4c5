#pragma once

#include "tuner/tune/candidate.h"

namespace kernfit::test {

struct RandomCase {
  OperationPtr operation;
  Config config;
  Emitted emitted;

  [[nodiscard]] std::string describe() const { return operation->workload() + " under " + to_string(config); }
};

/// A workload of odd sizes that suits the family on the target, with a random config that passes the
/// verifier. It has at most `most_flops`.
RandomCase random_case(const std::string& op, const std::string& family, const Target& target,
                       std::int64_t most_flops, std::uint64_t seed);

/// The candidate that the search would try first among those that pass the verifier.
Candidate first_candidate(const Operation& operation, const Target& target);

/// Convolutions that have broken other tuners. `full_size` is for a GPU; the emulator gets smaller images.
std::vector<std::string> field_convolutions(bool full_size);

}  // namespace kernfit::test
