#pragma once

#include "measure/net/address.h"
#include "measure/net/key.h"
#include "measure/rpc/worker_client.h"

namespace kernfit {

struct LinkOptions {
  /// For TCP. With a key, the client never falls back to plain text.
  std::optional<Key> key;
  /// The server sends several heartbeats in this time, so a link that is silent for longer is dead.
  Seconds timeout{5};
};

/// The route to a kernfit-server, through TCP or ssh.
Route remote_route(const RemoteAddress& address, const LinkOptions& options);

/// Tries each of the host's addresses. Throws BoardLost, and ChannelError when a stop is requested.
Descriptor connect_tcp(const HostPort& place, const Patience& patience);

/// Sends small frames at once, and has the system probe a quiet peer, so that a dead one is dropped.
void tune_socket(int socket);

}  // namespace kernfit
