#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>
#include <memory>

#include "measure/net/remote_link.h"
#include "measure/rpc/link.h"

namespace kernfit {
namespace {

void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

/// Returns 0 once connected, else an errno.
int connect_to(int socket, const addrinfo& address, const Patience& patience) {
  if (connect(socket, address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS && errno != EINTR) return errno;
  try {
    patience.wait_for(socket, POLLOUT);
  } catch (const ChannelError& error) {
    if (error.cause() == ChannelError::Cause::Stopped) throw;
    return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

}  // namespace

Descriptor connect_tcp(const HostPort& place, const Patience& patience) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(place.port.value_or(kDefaultPort));
  if (const int error = getaddrinfo(place.host.c_str(), port.c_str(), &wanted, &found); error != 0) {
    throw BoardLost(fmt::format("cannot find the host: {}; check its name", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  int left = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) ++left;
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    // An IPv6 address that leads nowhere must leave time for the IPv4 one.
    const Patience share =
        Patience::lasting((patience.deadline - Patience::Clock::now()) / left--, patience.stop);
    Descriptor connection(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    error = connection.number() < 0 ? errno : connect_to(connection.number(), *address, share);
    if (error != 0) continue;
    tune_socket(connection.number());
    return connection;
  }
  throw BoardLost(fmt::format(
      "cannot connect: {}; check that kernfit-server runs there, and that its --listen is not loopback",
      std::strerror(error)));
}

void tune_socket(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

}  // namespace kernfit
