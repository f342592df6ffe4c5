#pragma once

#include "core/binary.h"
#include "kernels/ir/program.h"

namespace kernfit {

/// A program that runs wholly on the device, with every loop placed, within the limits known before
/// compiling. Only the verifier makes one, and the emitter takes nothing else.
class VerifiedProgram {
 public:
  [[nodiscard]] const Program& program() const { return program_; }

 private:
  friend Outcome<VerifiedProgram> verify_program(Program program, const Target& target);
  explicit VerifiedProgram(Program program) : program_(std::move(program)) {}

  Program program_;
};

/// The first stage: host-side access, missing binds, missing features and overflow, each with all its
/// findings.
Outcome<VerifiedProgram> verify_program(Program program, const Target& target);

/// The second stage: what only the cubin knows, such as registers and stack.
Outcome<VerifiedBinary> verify_binary(Plan plan, Binary binary, const Target& target);

}  // namespace kernfit
