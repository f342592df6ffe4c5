// The lock is a name in Linux's abstract namespace of sockets. Unlike a file, that is the same for every user
// and every TMPDIR, and whoever waits is woken the moment that it is free.

#include "measure/rpc/gpu_turn.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

namespace kernfit {
namespace {

/// Longer than a trial may take by default. A tuner that was suspended keeps the lock.
constexpr std::chrono::seconds kQuietWait{12};

void await_release(const Descriptor& lock, const std::stop_token& stop) {
  try {
    Patience::lasting(kQuietWait, stop).wait_for(lock.number(), POLLIN);
  } catch (const ChannelError& error) {
    if (error.cause() != ChannelError::Cause::TimedOut) throw;
    ucred holder{};
    socklen_t size = sizeof holder;
    getsockopt(lock.number(), SOL_SOCKET, SO_PEERCRED, &holder, &size);
    fmt::print(stderr, "note: waiting for the GPU, on which process {} is measuring\n", holder.pid);
    Patience{.stop = stop}.wait_for(lock.number(), POLLIN);
  }
}

}  // namespace

Descriptor take_turn(const std::string& gpu_uuid, const std::stop_token& stop) {
  if (gpu_uuid.empty()) return Descriptor();
  sockaddr_un name{.sun_family = AF_UNIX};
  ("kernfit-gpu-" + gpu_uuid).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  while (!stop.stop_requested()) {
    Descriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(lock.number(), address, sizeof name) == 0) {
      listen(lock.number(), SOMAXCONN);
      return lock;
    }
    // In a sandbox that forbids such sockets, only a server's own queue orders its clients.
    if (errno != EADDRINUSE) return Descriptor();
    if (connect(lock.number(), address, sizeof name) == 0) {
      // The holder never accepts, and its closing hangs up on all who wait.
      await_release(lock, stop);
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  throw ChannelError(ChannelError::Cause::Stopped, "stopped");
}

}  // namespace kernfit
