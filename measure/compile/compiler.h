#pragma once

#include <string>

#include "kernfit/verdict.h"
#include "measure/compile/toolchain.h"
#include "measure/rpc/supervisor.h"

namespace kernfit {

struct CompileJob {
  std::string source;
  /// What messages call the source.
  std::string name = "kernel.cu";
  std::vector<std::string> options;
  /// A kernel template to instantiate, such as `scale<float, 4>`.
  std::string instantiate;
  bool wants_ptx = false;
};

struct CompilerOutput {
  bool compiled = false;
  std::string log;
  std::string cubin;
  /// It may be there although the cubin is not.
  std::string ptx;
};

/// NVRTC in a process of its own, which is replaced after a crash or a hang.
class Compiler {
 public:
  Compiler(Toolchain toolchain, std::chrono::duration<double> limit)
      : process_(std::move(toolchain.command)), limit_(limit) {}

  /// A rejection is a crash (`compile_error`) or a hang (`timeout`). Throws EnvironmentError for a broken
  /// compiler, and ChannelError when `stop` is requested.
  Outcome<CompilerOutput> compile(const CompileJob& job, const std::stop_token& stop = {});

 private:
  Supervisor process_;
  std::chrono::duration<double> limit_;
};

// The two ends of Compiler::compile, for a compiler that is elsewhere.
Message compile_request(const CompileJob& job, Seconds limit);
Outcome<CompilerOutput> compiler_output(Message reply, Seconds limit);

/// How the message of compile_timeout begins. Logs hold it.
constexpr std::string_view kCompileTimeout = "the compiler did not finish";
Rejection compile_timeout(std::chrono::duration<double> limit);

/// Whether a failed compile's message tells of a full disk or a killed process, and not of the source.
bool blames_the_machine(std::string_view message);

/// Whether a source may include files. Those that a server is sent may not.
enum class FileAccess { Allowed, Denied };

/// The whole life of a compiler process, which answers a Compiler with the NVRTC at `library`. Only such
/// processes ever load NVRTC, so a crash or a hang in it costs one compile, and several versions can serve
/// one run.
void serve_nvrtc(const std::string& library, FileAccess access);

// nvcc and ptxas, for what NVRTC cannot take: source with host code, and PTX. A rejection is a `timeout`.

enum class NvccProduct { Ptx, PreprocessedSource };

/// The device code of a source, in the output's `ptx`. The job's options are those that NVRTC would take, and
/// `-UNAME`, `-isystemFOLDER` and `-includeFILE`.
Outcome<CompilerOutput> run_nvcc(const Toolchain& nvcc, const CompileJob& job,
                                 std::chrono::duration<double> limit, NvccProduct product = NvccProduct::Ptx);

Outcome<CompilerOutput> run_ptxas(const Toolchain& ptxas, const std::string& ptx,
                                  std::vector<std::string> options, std::chrono::duration<double> limit);

}  // namespace kernfit
