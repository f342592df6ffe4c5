#pragma once

// Flags that several commands take, and what they mean.

#include "measure/rpc/helpers.h"
#include "tuner/cli/arguments.h"
#include "tuner/graph/tasks.h"
#include "tuner/tune/bench.h"

namespace kernfit::cli {

using kernfit::kCompilerWord;
using kernfit::kWorkerWord;

/// `others`, after the flags that describe a model.
std::vector<Flag> with_model_flags(std::vector<Flag> others);
ModelOptions model_options(const Arguments& arguments);
/// Loads the positional arguments, and prints the notices.
TaskList work_of(const Arguments& arguments);

Flag log_flag();
std::string log_path(const Arguments& arguments);

Flag nvrtc_flag();
ToolchainSearch toolchain_search(const Arguments& arguments);

Flag compile_timeout_flag();
std::chrono::duration<double> compile_limit(const Arguments& arguments);

Flag device_flag();
Command worker_command(const Arguments& arguments);

/// `others`, then --remote and what goes with it.
std::vector<Flag> with_remote_flags(std::vector<Flag> others);

/// From those of --target, --jobs and the flags above that the command has.
BenchOptions bench_options(const Arguments& arguments);

}  // namespace kernfit::cli
