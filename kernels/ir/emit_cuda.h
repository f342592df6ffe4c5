#pragma once

#include <string>

#include "core/embedded.h"
#include "kernels/verify/verify.h"

namespace kernfit {

/// One self-contained CUDA file: the routines that the program calls, then a kernel for each stage.
std::string emit_cuda(const VerifiedProgram& verified);

/// A program that passed the verifier's first stage, ready for the compiler.
struct Emitted {
  Plan plan;
  std::string source;
};

/// Verifies and emits what lowering gave.
Outcome<Emitted> emit_program(Outcome<Program> program, const Target& target);

/// The `.cuh` files of routines and references.
EmbeddedFiles kernel_files();

}  // namespace kernfit
