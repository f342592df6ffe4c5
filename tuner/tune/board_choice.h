#pragma once

#include "kernfit/target.h"
#include "measure/boards/board.h"
#include "measure/net/remote_link.h"

namespace kernfit {

struct RemoteOptions {
  /// If empty, the local GPU measures.
  std::vector<RemoteAddress> addresses;
  LinkOptions link;
  /// Which of each server's GPUs to use; all if unset.
  std::optional<std::int64_t> gpu;
  /// How long to wait when every board is lost. The default covers a Jetson's reboot.
  Seconds patience{90};
  /// See Route. It holds for the local GPU too.
  Deadline deadline;
};

/// All that identifies a GPU's model, as the log has it.
std::string device_name(const DeviceReport& report);

/// A client for each GPU of each server. One that cannot be reached is not connected, and may be later.
/// Throws EnvironmentError if none can be reached, or one refuses.
std::vector<WorkerClient> reach_remotes(const RemoteOptions& options, const Notify& notify);

/// The clients whose GPU matches `target`, the connected ones first; none if no connected one matches. Throws
/// InputError if they are of several kinds, whose times must not mix.
std::vector<WorkerClient> choose_boards(std::vector<WorkerClient> clients,
                                        const std::optional<Target>& target, const Notify& notify);

}  // namespace kernfit
