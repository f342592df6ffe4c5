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

}  // namespace kernfit
