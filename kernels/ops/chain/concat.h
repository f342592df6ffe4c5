#pragma once

#include <array>

#include "kernels/gemm/gemm.h"
#include "kernels/ops/operation.h"

namespace kernfit {

/// The channels of the buffers "input" and "second" side by side, as an output [n, h, w, c]. It has no kernel
/// of its own: it is the first layer of a chain. That is a Concat that would need copies, or the sum of two
/// pointwise layers, such as a residual block's last one and its projection shortcut.
struct Concat {
  std::int64_t n = 1;
  /// A pitch is 0 for a dense tensor.
  std::array<gemm::ConcatLoader::Part, 2> parts;
  DType dtype = DType::F32;

  [[nodiscard]] std::int64_t h() const { return parts[0].resampled(parts[0].h); }
  [[nodiscard]] std::int64_t w() const { return parts[0].resampled(parts[0].w); }
  [[nodiscard]] std::int64_t c() const { return parts[0].c + parts[1].c; }
};

// These throw InputError naming the key at fault.
OperationPtr make_concat(Concat concat);
OperationPtr parse_concat(std::string_view text);

}  // namespace kernfit
