#pragma once

#include "measure/rpc/channel.h"

namespace kernfit {

/// Waits for a GPU's turn among all tuners and servers on this machine, and says so if that takes long. The
/// turn lasts until the descriptor is closed, or its process dies. Throws ChannelError when `stop` is
/// requested.
Descriptor take_turn(const std::string& gpu_uuid, const std::stop_token& stop);

}  // namespace kernfit
