// The lock is a name in Linux's abstract namespace of sockets. Unlike a file, that is the same for every user
// and every TMPDIR, and whoever waits is woken the moment that it is free.

#include "measure/rpc/gpu_turn.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <fstream>

#include "core/terminal.h"
#include "core/text.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;
using Clock = Patience::Clock;

/// Longer than all but the slowest trials. A tuner that was suspended keeps the lock.
constexpr Seconds kQuietWait{3};

/// For a holder that does not listen. Only its own user and root can see its descriptors.
std::int64_t owner_of_socket(const std::string& name) {
  std::string target;
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    const auto columns = split_words(line);
    if (columns.size() > 7 && contains(columns[7], name)) target = fmt::format("socket:[{}]", columns[6]);
  }
  std::error_code error;
  for (fs::directory_iterator process("/proc", error), end; process != end; process.increment(error)) {
    const std::int64_t pid = parse_integer(process->path().filename().string()).value_or(0);
    for (fs::directory_iterator file(process->path() / "fd", error); file != end; file.increment(error)) {
      if (pid > 0 && !target.empty() && fs::read_symlink(*file, error) == target) return pid;
    }
  }
  return 0;
}

std::string holder_of(const Descriptor& waiter, const std::string& name) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(waiter.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  const std::int64_t pid = peer.pid > 0 ? peer.pid : owner_of_socket(name);
  if (pid == 0) return "a process of another user or container";
  std::string program;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", pid)), program);
  return fmt::format("process {} ({})", pid, printable(program));
}

}  // namespace

Descriptor take_turn(const std::string& gpu_uuid, Seconds limit, const std::stop_token& stop) {
  if (gpu_uuid.empty()) return Descriptor();
  const std::string name = "kernfit-gpu-" + gpu_uuid;
  sockaddr_un place{.sun_family = AF_UNIX};
  name.copy(place.sun_path + 1, sizeof place.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&place);

  const Clock::time_point started = Clock::now();
  bool has_told = false;
  for (Descriptor waiter; !stop.stop_requested();) {
    Descriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(lock.number(), address, sizeof place) == 0) {
      listen(lock.number(), SOMAXCONN);
      return lock;
    }
    // In a sandbox that forbids such sockets, only a server's own queue orders its clients.
    if (errno != EADDRINUSE) return Descriptor();
    if (waiter.number() < 0 && connect(lock.number(), address, sizeof place) == 0) waiter = std::move(lock);

    const Seconds waited = Clock::now() - started;
    if (waited > limit) {
      throw environment_error(
          "the time is up, and {} has held the GPU for {:.0f} s; end it, or allow more time",
          holder_of(waiter, name), waited.count());
    }
    if (waited > kQuietWait && !std::exchange(has_told, true))
      print_err("note: waiting for the GPU, which {} holds\n", holder_of(waiter, name));
    // The holder never accepts, and its closing hangs up on all who wait.
    pollfd watched{waiter.number(), POLLIN, 0};
    if (poll(&watched, 1, waiter.number() < 0 ? 1 : 20) > 0) waiter = Descriptor();
  }
  throw ChannelError(ChannelError::Cause::Stopped, "stopped");
}

}  // namespace kernfit
