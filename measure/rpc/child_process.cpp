#include "measure/rpc/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/errors.h"
#include "measure/rpc/link.h"

namespace kernfit {
namespace {

/// A connected pair of sockets: ours, then the child's.
std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw environment_error("cannot make a socket for a helper process: {}", std::strerror(errno));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

int spawn(const Command& command, int socket, int errors, ChildProcess::Wiring wiring, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (wiring == ChildProcess::Wiring::Messages) {
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  } else if (wiring == ChildProcess::Wiring::Filter) {
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  } else {
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  Command words = command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

ChildProcess::ChildProcess(const Command& command, Wiring wiring) {
  Descriptor childs_end;
  Descriptor childs_errors;
  std::tie(socket_, childs_end) = socket_pair();
  if (wiring == Wiring::Filter) std::tie(errors_, childs_errors) = socket_pair();
  const int error = spawn(command, childs_end.number(), childs_errors.number(), wiring, pid_);
  if (error != 0) throw environment_error("cannot start {}: {}", command.front(), std::strerror(error));
}

ChildProcess::~ChildProcess() {
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  wait();
}

bool ChildProcess::has_hung_up() const {
  pollfd watched{socket_.number(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

std::string ChildProcess::take_errors() const {
  std::string errors(std::size_t{16} << 10, '\0');
  const ssize_t got = recv(errors_.number(), errors.data(), errors.size(), MSG_DONTWAIT);
  errors.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return errors;
}

Message ChildProcess::exchange(const Message& request, const Patience& patience) const {
  send_message(socket_.number(), request, patience);
  return receive_message(socket_.number(), patience);
}

Message ChildProcess::ask(const Message& request, const Patience& patience) const {
  Message reply = exchange(request, patience);
  throw_if_error(reply);
  return reply;
}

std::string ChildProcess::read_output(const Patience& patience) const {
  constexpr std::size_t kMostOutput = std::size_t{1} << 20;
  std::string output;
  std::array<char, 4096> block{};
  while (true) {
    patience.wait_for(socket_.number(), POLLIN);
    // A child that never stops printing never lets the wait time out.
    if (Patience::Clock::now() > patience.deadline)
      throw ChannelError(ChannelError::Cause::TimedOut, "no end in time");
    const ssize_t got = read(socket_.number(), block.data(), block.size());
    if (got == 0 || (got < 0 && errno != EINTR)) return output;
    if (got > 0 && output.size() < kMostOutput) output.append(block.data(), static_cast<std::size_t>(got));
  }
}

int ChildProcess::wait() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  return WIFSIGNALED(status) ? kSignalStatus + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string describe_exit(int status) {
  if (status <= kSignalStatus) return fmt::format("exited with code {}", status);
  return fmt::format("was killed by signal {} ({})", status - kSignalStatus,
                     strsignal(status - kSignalStatus));
}

ProgramResult run_program(const Command& command, const Patience& patience) {
  ChildProcess child(command, ChildProcess::Wiring::Output);
  std::string output = child.read_output(patience);
  return {child.wait(), std::move(output)};
}

}  // namespace kernfit
