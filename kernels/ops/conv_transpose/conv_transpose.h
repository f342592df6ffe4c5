#pragma once

#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/operation.h"

namespace kernfit {

/// Input pixel y adds to the output rows y * stride + r * dilation - pad_top. The input is [n, h, w, c], the
/// weights [k, r, s, c / groups] and the output [n, height, width, k].
struct ConvTranspose {
  /// Its keys mean what they do in ONNX's ConvTranspose, so its p and q do not apply.
  Conv2d keys;
  // Rows and columns that are added at the bottom and the right.
  std::int64_t extra_y = 0;
  std::int64_t extra_x = 0;

  [[nodiscard]] std::int64_t height() const {
    return (keys.h - 1) * keys.stride_y + keys.window_height() - keys.pad_top - keys.pad_bottom + extra_y;
  }
  [[nodiscard]] std::int64_t width() const {
    return (keys.w - 1) * keys.stride_x + keys.window_width() - keys.pad_left - keys.pad_right + extra_x;
  }
};

// These throw InputError naming the key at fault.
OperationPtr make_conv_transpose(const ConvTranspose& conv);
OperationPtr parse_conv_transpose(std::string_view text);

}  // namespace kernfit
