#include "tests/support/relay.h"

#include <netinet/in.h>
#include <poll.h>

#include "measure/net/remote_link.h"
#include "measure/rpc/link.h"

namespace kernfit::test {
namespace {

/// True if anything came. Throws ChannelError once either end has closed.
bool pass_on(const Descriptor& from, const Descriptor* to) {
  pollfd watched{from.number(), POLLIN, 0};
  if (poll(&watched, 1, 0) <= 0) return false;
  const std::string bytes = receive_some(from.number(), SIZE_MAX, {});
  for (std::string_view rest = bytes; to != nullptr && !rest.empty();)
    rest.remove_prefix(send_some(to->number(), rest, Patience::lasting(Seconds(10))));
  return true;
}

}  // namespace

Relay::Relay() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.number(), generic, size) != 0 || listen(listener_.number(), SOMAXCONN) != 0 ||
      getsockname(listener_.number(), generic, &size) != 0) {
    throw EnvironmentError("the relay cannot listen on loopback");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

bool Relay::cut() {
  const std::scoped_lock lock(mutex_);
  return !std::exchange(connections_, {}).empty();
}

bool Relay::stall() {
  const std::scoped_lock lock(mutex_);
  bool any = false;
  for (Connection& connection : connections_) any = !std::exchange(connection.stalled, true) || any;
  return any;
}

void Relay::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched = {{listener_.number(), POLLIN, 0}};
    {
      const std::scoped_lock lock(mutex_);
      accept_one();
      connections_.remove_if([&](Connection& connection) { return !forward(connection); });
      for (const Connection& connection : connections_) {
        watched.push_back({connection.client.number(), POLLIN, 0});
        if (!connection.stalled) watched.push_back({connection.server.number(), POLLIN, 0});
      }
    }
    poll(watched.data(), watched.size(), 10);
  }
}

void Relay::accept_one() {
  Descriptor client(accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC));
  const std::uint16_t port = server_port_;
  if (client.number() < 0 || port == 0) return;
  tune_socket(client.number());
  try {
    Descriptor server = connect_tcp({"127.0.0.1", port}, Patience::lasting(Seconds(10)));
    connections_.push_back({std::move(client), std::move(server)});
  } catch (const BoardLost&) {
    return;
  }
}

bool Relay::forward(Connection& connection) {
  try {
    if (pass_on(connection.client, connection.stalled ? nullptr : &connection.server) &&
        std::exchange(connection.server_spoke_last, false)) {
      ++round_trips_;
    }
    if (!connection.stalled && pass_on(connection.server, &connection.client))
      connection.server_spoke_last = true;
    return true;
  } catch (const ChannelError&) {
    return false;
  }
}

}  // namespace kernfit::test
