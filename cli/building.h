#pragma once

// What `build` and `run` share in turning their arguments into a bundle.

#include "cli/arguments.h"
#include "runtime/run/tensor_flags.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::cli {

/// Lowers the model or the workload that the arguments name, and reads --input. `build` makes all of those
/// constants. `run` does so only with the ones that must be, and gets the others back in `for_run`.
lowering::Network network_of(const Arguments& arguments, Tensors* for_run);

/// Prints the notices.
Built build_network(lowering::Network network, const MeasurementContext& measurement,
                    const Arguments& arguments, bool allow_untuned);

}  // namespace kernfit::cli
