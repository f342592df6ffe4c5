#pragma once

// What `build` and `run` share in turning their arguments into a bundle.

#include "cli/arguments.h"
#include "runtime/run/run_bundle.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::cli {

/// Lowers the model or the workload that the arguments name, and reads --input. Without `for_run`, every such
/// tensor becomes a constant. With it, only those that must be constants do, and `for_run` receives the
/// others.
lowering::Network network_of(const Arguments& arguments, Tensors* for_run);

/// Builds the bundle from the log that the arguments name, and prints the notices.
Built build_network(lowering::Network network, const MeasurementContext& measurement,
                    const Arguments& arguments, bool allow_untuned);

}  // namespace kernfit::cli
