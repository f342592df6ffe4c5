#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "measure/rpc/channel.h"

namespace kernfit {

/// A program and its arguments. No shell ever reads them.
using Command = std::vector<std::string>;

/// A process in a group of its own, so that Ctrl-C reaches only its owner. It is killed with its owner.
class ChildProcess {
 public:
  enum class Wiring {
    /// The socket is the child's standard input, for serve_parent. What it prints goes to standard error.
    Messages,
    /// The socket is the child's standard output and error.
    Output,
  };

  /// Throws EnvironmentError if the program cannot be started.
  explicit ChildProcess(const Command& command, Wiring wiring = Wiring::Messages);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Throws ChannelError if the child does not answer, and EnvironmentError if it answers {"error": ...}.
  Message ask(const Message& request, const Patience& patience) const;

  /// Everything that the child prints, up to a limit. Throws ChannelError if patience runs out.
  [[nodiscard]] std::string read_output(const Patience& patience) const;

  /// Waits for a child that has closed its socket, and gives its exit code, or 128 plus the signal that ended
  /// it.
  int wait();

 private:
  Descriptor socket_;
  pid_t pid_ = -1;
};

/// "exited with code 1", or "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(int status);

struct ProgramResult {
  int status = 0;
  std::string output;
};

ProgramResult run_program(const Command& command, const Patience& patience);

}  // namespace kernfit
