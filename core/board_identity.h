#pragma once

// Which target a GPU is.

#include "core/device_report.h"
#include "kernfit/target.h"

namespace kernfit {

/// A connected GPU as a target: its board's or architecture's file, overridden by the driver's report.
Target target_of(const DeviceReport& report);

/// Whether `target` names the connected GPU: its board, a Jetson that it is a variant of, or its bare
/// architecture.
bool describes(const Target& target, const Target& connected);

/// Whether records that a log has under another name are of the target's board too. The first release knew
/// fewer boards, and took Jetsons with equally many SMs for one. `device` is as the log words it.
bool is_other_name_of(const Target& target, std::string_view name, std::string_view device);

/// Whether its nominal peak rates are more than assumed: it is a card of the catalogue, and no Jetson.
bool has_known_rates(const Target& connected);

}  // namespace kernfit
