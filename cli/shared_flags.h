#pragma once

// Flags that several commands take, and what they mean.

#include "cli/arguments.h"
#include "measure/rpc/helpers.h"
#include "model/graph/tasks.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit::cli {

using kernfit::kCompilerWord;
using kernfit::kWorkerWord;

/// `others`, after the flags that describe a model.
std::vector<Flag> with_model_flags(std::vector<Flag> others);
/// Without what --samples tell; see sampled_options.
ModelOptions model_options(const Arguments& arguments);
/// Loads the positional arguments, and prints the notices.
TaskList work_of(const Arguments& arguments, const ModelOptions& options);
/// One under another, as a message's last lines.
std::string blockers_text(const TaskList& list);

Flag constant_flag();

Flag log_flag();
std::string log_path(const Arguments& arguments);

Flag tuned_on_flag();
/// Throws InputError, with the choices, if it matches nothing in the log.
std::optional<std::string> tuned_on_of(const Arguments& arguments);

Flag nvrtc_flag();
ToolchainSearch toolchain_search(const Arguments& arguments);

Flag compile_timeout_flag();
std::chrono::duration<double> compile_limit(const Arguments& arguments);

Flag device_flag();
Command worker_command(const Arguments& arguments);

/// `others`, then --remote and what goes with it.
std::vector<Flag> with_remote_flags(std::vector<Flag> others);

/// Reads --target, --jobs and the flags above, as far as the command has them.
MeasurementOptions measurement_options(const Arguments& arguments);

}  // namespace kernfit::cli
