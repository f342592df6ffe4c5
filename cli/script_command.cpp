#include "cli/script_command.h"

#include <unistd.h>

#include "cli/shared_flags.h"
#include "interop/user_kernel/script_search.h"

namespace kernfit::cli {
namespace {

constexpr Seconds kDefaultTrialLimit{10};

ExitCode run(const Arguments& arguments) {
  arguments.expect_no_positional();
  search_for_script(STDIN_FILENO, measurement_options(arguments),
                    arguments.duration("trial-timeout").value_or(kDefaultTrialLimit));
  return kDone;
}

}  // namespace

Subcommand script_command() {
  return {std::string(kScriptWord), "", "tune a kernel for the script whose socket is the standard input",
          with_remote_flags({{"target", "NAME", "the board to measure on, or to predict for"},
                             {"jobs", "N", "how many compilers run at once"},
                             device_flag(),
                             nvrtc_flag(),
                             compile_timeout_flag(),
                             {"trial-timeout", "TIME", "the limit on one candidate on the GPU"}}),
          run};
}

}  // namespace kernfit::cli
