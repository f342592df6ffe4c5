#pragma once

#include "tuner/tune/measurement_context.h"

namespace kernfit {

/// Tunes a user kernel for a script, such as Python's `tune_kernel`, at the other end of a socket.
///
/// The script's first message has a T1 problem, of which the space, the data and the compiler's options
/// count. Whatever may be a function there stays with the script, which answers these messages:
///
///   begin    the mode, target, device and toolchain, and a digest of the source with its headers
///   config   answered with its source, defines and launch; with its `cost`, if that is known; or with `stop`
///   result   a config's time and the outputs that were asked for, or its findings; answered with its `cost`
///   end      no config is left. It has no answer
///
/// The search lowers the cost, which is positive, or null for a config that failed.
void search_for_script(int socket, const MeasurementOptions& options, Seconds trial_limit);

}  // namespace kernfit
