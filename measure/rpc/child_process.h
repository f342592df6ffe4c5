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
    /// The socket is the child's standard input and output. What it prints as errors is kept for take_errors.
    Filter,
  };

  /// Throws EnvironmentError if the program cannot be started.
  explicit ChildProcess(const Command& command, Wiring wiring = Wiring::Messages);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int socket() const { return socket_.number(); }
  /// Whether the child has closed its socket. Call it only when no reply is pending.
  [[nodiscard]] bool has_hung_up() const;
  /// What the child has printed as errors since the last call.
  [[nodiscard]] std::string take_errors() const;

  /// Throws ChannelError if the child does not answer.
  [[nodiscard]] Message exchange(const Message& request, const Patience& patience) const;
  /// Also throws EnvironmentError if it answers {"error": ...}.
  Message ask(const Message& request, const Patience& patience) const;

  /// Everything that the child prints, up to a limit. Throws ChannelError at the deadline or a stop.
  [[nodiscard]] std::string read_output(const Patience& patience) const;

  /// Waits for a child that has closed its socket, and gives its exit code, or 128 plus the signal that ended
  /// it.
  int wait();

 private:
  Descriptor socket_;
  Descriptor errors_;
  pid_t pid_ = -1;
};

/// A status above this is a signal's number added to it.
constexpr int kSignalStatus = 128;

/// "exited with code 1", or "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(int status);

struct ProgramResult {
  int status = 0;
  std::string output;
};

ProgramResult run_program(const Command& command, const Patience& patience);

}  // namespace kernfit
