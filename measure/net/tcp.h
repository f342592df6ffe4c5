#pragma once

#include "measure/net/address.h"

namespace kernfit {

/// Tries each of the host's addresses. Throws BoardLost, and ChannelError when a stop is requested.
Descriptor connect_tcp(const HostPort& place, const Patience& patience);

/// Sends small frames at once, and has the system probe a quiet peer, so that a dead one is dropped.
void tune_socket(int socket);

}  // namespace kernfit
