#pragma once

#include "kernels/ops/operation.h"
#include "tuner/graph/fusion.h"
#include "tuner/graph/input_shapes.h"

namespace kernfit {

/// A Conv node with what it absorbs, or else why it cannot be tuned. Throws InputError, naming the node, for
/// one that makes no sense or is past a limit.
std::variant<OperationPtr, std::string> conv_operation(const Node& node, const Graph& graph, Fusion& fusion,
                                                       const ModelOptions& options);

}  // namespace kernfit
