#include "cli/command.h"

namespace kernfit::cli {

std::vector<Subcommand> all_commands() {
  return {tune_command(),    tasks_command(),  show_command(),      verify_command(),
          targets_command(), doctor_command(), log_command(),       build_command(),
          run_command(),     report_command(), completion_command()};
}

}  // namespace kernfit::cli
