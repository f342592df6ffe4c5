#pragma once

#include "measure/net/address.h"
#include "measure/net/key.h"
#include "measure/server/services.h"

namespace kernfit {

struct ServerOptions {
  /// Serves one client on standard input and output if unset.
  std::optional<HostPort> listen;
  std::optional<Key> key;
  Seconds idle_limit{600};
  ServiceOptions services;
  /// Called with the address that was bound, port included.
  std::function<void(const HostPort&)> on_listening;
};

/// Runs until SIGINT or SIGTERM, or until the client on standard input leaves. Throws InputError for an
/// address beyond loopback without a key, and EnvironmentError for one that cannot be bound.
void serve(const ServerOptions& options);

}  // namespace kernfit
