#pragma once

#include "kernels/ops/operation.h"

namespace kernfit {

struct Candidate {
  Config config;
  /// For a user's kernel, the config as text.
  std::string schedule;
  /// See Record::source_hash.
  std::string source_hash;
  Outcome<Emitted> emitted;
};

Candidate make_candidate(const Operation& operation, Config config, const Target& target);

}  // namespace kernfit
