#pragma once

#include "model/graph/graph.h"
#include "model/graph/input_shapes.h"

namespace kernfit {

/// Fills in every graph's tensors: shapes where they can be known, and the values of small constants. It goes
/// on past an operator that it does not know, with the shapes that the model declares if there are any.
/// Throws InputError for an open input shape and for a convolution that makes no sense.
void infer_shapes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices);

/// Gives a node's outputs their values, if they are small, its inputs have values, and shapes are computed
/// with its operator.
void fold_shape_arithmetic(const Node& node, Graph& graph);

/// Its inputs are the queries, the transposed keys and the values, and its attribute is `scale`.
constexpr std::string_view kAttentionOp = "kernfit.Attention";

/// Replaces what exporters write for attention, layer norm and GELU by one node each, in subgraphs too.
/// Shapes must have been inferred.
void replace_patterns(Graph& graph);

}  // namespace kernfit
