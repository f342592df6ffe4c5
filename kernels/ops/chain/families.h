#pragma once

#include <span>

#include "kernels/ops/epilogue.h"
#include "kernels/ops/operation.h"

namespace kernfit::chain {

using Layers = std::span<const OperationPtr>;

/// The kernels for a chain. One layer leads: the schedule is of its loops, and its weight and bias keep their
/// names. Those of any other layer i end in `_i`.
struct Kernels {
  std::size_t lead = 0;
  std::vector<Family> families;
  /// Where the schedule is of other loops than the leading layer's: the parallel ones, and the others.
  Operation::Loops loops;
  Operation::Loops reduced;
};

// Each gives no families for layers of another kind.
/// A scale or a depthwise convolution, computed while the next layer loads its input.
Kernels producer_kernels(Layers layers);
/// A concat, and then a pointwise layer.
Kernels concat_kernels(Layers layers);
/// A convolution or a matmul, and then a pointwise layer.
Kernels second_gemm_kernels(Layers layers);
/// A convolution, and then a depthwise one or a pool.
Kernels window_kernels(Layers layers);
/// A layer that writes a model's output in its type and layout.
Kernels store_kernels(Layers layers);
/// A global average pool and two pointwise layers.
Kernels squeeze_kernels(Layers layers);

/// Whether it reads no tensor but a leading bias, as the layers before a chain's last must.
bool is_plain(const Epilogue& epilogue);

}  // namespace kernfit::chain
