#pragma once

// kernfit and kernfit-server start themselves as their helper processes.

#include "core/files.h"
#include "measure/rpc/child_process.h"

namespace kernfit {

constexpr std::string_view kWorkerWord = "--serve-worker";
constexpr std::string_view kCompilerWord = "--serve-nvrtc";

/// Unlike the program's path, this stays the same program if its file is replaced during a run.
constexpr const char* kThisProgram = "/proc/self/exe";

/// The caller appends the GPU's number. KERNFIT_WORKER names another program, such as a wrapper.
inline Command worker_helper() {
  const std::string other = environment("KERNFIT_WORKER");
  return {other.empty() ? kThisProgram : other, std::string(kWorkerWord)};
}

/// The caller appends the path of an NVRTC.
inline Command compiler_helper() { return {kThisProgram, std::string(kCompilerWord)}; }

}  // namespace kernfit
