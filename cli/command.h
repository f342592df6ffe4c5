#pragma once

#include "cli/arguments.h"

namespace kernfit::cli {

enum ExitCode : int {
  kDone = 0,
  kRejected = 1,
  kBadInput = 2,
  kBrokenEnvironment = 3,
  kInterrupted = 130,
};

/// Results go to standard output, and everything else to standard error.
struct Subcommand {
  std::string name;
  std::string usage;
  std::string summary;
  /// Besides --help and --json, which every command takes.
  std::vector<Flag> flags;
  ExitCode (*run)(const Arguments&) = nullptr;
};

Subcommand build_command();
Subcommand check_command();
Subcommand doctor_command();
Subcommand inspect_command();
Subcommand log_command();
Subcommand run_command();
Subcommand report_command();
Subcommand show_command();
Subcommand targets_command();
Subcommand tasks_command();
Subcommand tune_command();
Subcommand verify_command();
Subcommand completion_command();

/// In the order of the help.
inline std::vector<Subcommand> all_commands() {
  return {tune_command(),    tasks_command(),  show_command(),      verify_command(), targets_command(),
          doctor_command(),  log_command(),    build_command(),     run_command(),    check_command(),
          inspect_command(), report_command(), completion_command()};
}

}  // namespace kernfit::cli
