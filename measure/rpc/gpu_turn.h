#pragma once

#include "measure/rpc/channel.h"

namespace kernfit {

/// Takes a GPU's lock, which all tuners and servers on this machine share, and prints a note if that takes
/// long. It is held until the descriptor is closed, or its process dies. Throws EnvironmentError, naming the
/// holder, after waiting for `limit`, and ChannelError when `stop` is requested.
Descriptor take_turn(const std::string& gpu_uuid, Seconds limit, const std::stop_token& stop);

}  // namespace kernfit
