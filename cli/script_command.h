#pragma once

#include "cli/command.h"

namespace kernfit::cli {

/// Starts the engine of Python's `tune_kernel`. People have no use for it, so the help leaves it out.
constexpr std::string_view kScriptWord = "--serve-script";

Subcommand script_command();

}  // namespace kernfit::cli
