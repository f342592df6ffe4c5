#pragma once

// Flags that several commands take, and what they mean.

#include "measure/compile/toolchain.h"
#include "tuner/cli/arguments.h"
#include "tuner/graph/tasks.h"

namespace kernfit::cli {

// The first words with which kernfit starts itself as a helper process.
constexpr std::string_view kWorkerWord = "--serve-worker";
constexpr std::string_view kCompilerWord = "--serve-nvrtc";

/// `others`, after the flags that describe a model.
std::vector<Flag> with_model_flags(std::vector<Flag> others);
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

}  // namespace kernfit::cli
