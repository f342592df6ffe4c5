#pragma once

#include "kernels/ops/operation.h"

namespace kernfit {

/// A program that passed the verifier's first stage, ready for the compiler.
struct Emitted {
  Plan plan;
  std::string source;
};

/// Verifies and emits what lowering gave.
Outcome<Emitted> emit_program(Outcome<Program> program, const Target& target);

/// Lowers first.
Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target);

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
