#pragma once

#include <span>

#include "kernels/ops/chain/scale.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/operation.h"

namespace kernfit::chain {

using Layers = std::span<const OperationPtr>;

/// The kernels for a chain. One layer leads: the schedule is of its loops, and its weight, bias and scales
/// keep their names. Those of any other layer i end in `_i`.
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
/// A convolution, and then a depthwise one or a pool. A scale may come before a stem and its pool.
Kernels window_kernels(Layers layers);
/// A layer that writes a model's output in its type and layout.
Kernels store_kernels(Layers layers);
/// A global average pool and two pointwise layers.
Kernels squeeze_kernels(Layers layers);

/// The family, with its routine computing the scale as it loads its input.
Family after_scale(Family family, const Scale& scale);

/// What "bias", "scales" or no buffer is called in a chain's second layer.
constexpr std::string_view of_second_layer(std::string_view buffer) {
  return buffer.empty() ? "" : buffer == "bias" ? "bias_1" : "scales_1";
}

/// Whether it reads no tensor but a leading bias, as the layers before a chain's last must.
bool is_plain(const Epilogue& epilogue);

}  // namespace kernfit::chain
