#pragma once

#include "cli/arguments.h"
#include "model/graph/input_shapes.h"

namespace kernfit::cli {

/// Reads --batch, --shape and --also-shape. Throws InputError.
void read_shape_flags(const Arguments& arguments, ModelOptions& options);

}  // namespace kernfit::cli
