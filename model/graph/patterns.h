#pragma once

#include "model/graph/graph.h"

namespace kernfit {

/// Its inputs are the queries, the transposed keys and the values, and its attribute is `scale`.
constexpr std::string_view kAttentionOp = "kernfit.Attention";

/// Replaces what exporters write for attention, layer norm and GELU by one node each, in subgraphs too.
/// Shapes must have been inferred.
void replace_patterns(Graph& graph);

}  // namespace kernfit
