#pragma once

#include "kernels/ops/operation.h"
#include "kernels/ops/window.h"

namespace kernfit {

/// The largest or the mean of each window of an input [n, h, w, c], to an output [n, p, q, c].
struct Pool2d : Window {
  std::int64_t n = 1;
  std::int64_t c = 1;
  bool average = false;
  /// A last window that overhangs the padding is kept, unless it starts beyond the input.
  bool ceil = false;
  /// The padding counts towards a mean's divisor.
  bool count_pad = false;
  DType dtype = DType::F32;
  Pitches pitches;

  /// A mean of 8-bit elements keeps its fraction.
  [[nodiscard]] DType output_type() const { return average && size_of(dtype) == 1 ? DType::F32 : dtype; }
  [[nodiscard]] std::int64_t p() const {
    return window_positions(h, window_height(), stride_y, pad_top, pad_bottom, ceil);
  }
  [[nodiscard]] std::int64_t q() const {
    return window_positions(w, window_width(), stride_x, pad_left, pad_right, ceil);
  }
};

// These throw InputError naming the key at fault.
OperationPtr make_pool2d(Pool2d pool);
OperationPtr parse_pool2d(std::string_view text);

/// The sizes that the routine and the reference read.
std::vector<Routine::Constant> pool_constants(const Pool2d& pool);

Family pool_family(const Pool2d& pool);

}  // namespace kernfit
