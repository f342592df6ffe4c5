#pragma once

#include <memory>

#include "kernfit/verdict.h"
#include "measure/compile/toolchain.h"

namespace kernfit {

struct CompileJob {
  std::string source;
  /// What messages call the source.
  std::string name = "kernel.cu";
  std::vector<std::string> options;
};

/// NVRTC in a process of its own, which is replaced after a crash or a hang.
class Compiler {
 public:
  Compiler(Toolchain toolchain, std::chrono::duration<double> limit)
      : toolchain_(std::move(toolchain)), limit_(limit) {}

  /// The cubin, or `compile_error` with the compiler's log, or `timeout`. Throws EnvironmentError for a
  /// broken compiler, and ChannelError when `stop` is requested.
  Outcome<std::string> compile(const CompileJob& job, const std::stop_token& stop = {});

 private:
  Toolchain toolchain_;
  std::chrono::duration<double> limit_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace kernfit
