#pragma once

#include "model/graph/input_shapes.h"

namespace kernfit {

/// Fills in every graph's tensors: shapes where they can be known, and the values of small constants. It goes
/// on past an operator that it does not know, with the shapes that the model declares if there are any.
/// Throws InputError for an open input shape and for a convolution that makes no sense.
void infer_shapes(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices);

/// Gives a node's outputs their values, if they are small, its inputs have values, and shapes are computed
/// with its operator.
void fold_shape_arithmetic(const Node& node, Graph& graph);

}  // namespace kernfit
