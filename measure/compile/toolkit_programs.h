#pragma once

// nvcc and ptxas, for what NVRTC cannot take: source with host code, and PTX. A rejection is a `timeout`.

#include "measure/compile/compiler.h"

namespace kernfit {

/// The device code of a source, as PTX. The job's options are those that NVRTC would take.
Outcome<CompilerOutput> run_nvcc(const Toolchain& nvcc, const CompileJob& job,
                                 std::chrono::duration<double> limit);

Outcome<CompilerOutput> run_ptxas(const Toolchain& ptxas, const std::string& ptx,
                                  std::vector<std::string> options, std::chrono::duration<double> limit);

}  // namespace kernfit
