#pragma once

#include "model/graph/input_shapes.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {

/// Turns these inputs into constants. Throws InputError for a name that is no input, or a tensor that does
/// not suit it.
void bind_constants(Graph& graph, const std::map<std::string, HostTensor>& constants);

/// The inputs that decide shapes or are parameters of an operator, and so must be known when the model is
/// built.
std::vector<std::string> parameter_inputs(const Graph& graph);

/// Throws InputError with every reason why the model cannot be built.
Network lower_model(Graph graph, const ModelOptions& options, std::vector<std::string>& notices);

/// Its first step, which leaves constants unfolded. The graph must outlive the result.
Scope lower_nodes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices);

/// Those reasons, found without reading any weights. Its shapes must have been inferred and its patterns
/// replaced.
std::vector<std::string> blockers_of(const Graph& graph, const ModelOptions& options);

/// A network of one operation, whose inputs are its plan's, but for the `constants`.
Network lower_operation(const OperationPtr& operation, const std::map<std::string, HostTensor>& constants);

/// The gather that a packing describes, for weights that are not known ahead of time.
Value packed(Network& network, const Value& weights, const Packing& packing);

}  // namespace kernfit::lowering
