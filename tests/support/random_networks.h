#pragma once

#include "tests/support/graph_builder.h"

namespace kernfit::test {

/// The kinds of block that random_network has.
constexpr int kBlockKinds = 18;

/// A stem and then some blocks of detectors, classifiers and transformers, of random sizes. The blocks are of
/// the kinds from `first_kind` on, in a random order.
GraphBuilder random_network(int seed, int first_kind, int blocks);

/// Several outputs, each a random run of transposes, slices, joins, pads, gathers and sums of its inputs.
GraphBuilder random_movements(int seed);

}  // namespace kernfit::test
