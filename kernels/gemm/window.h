#pragma once

#include "kernels/ir/program.h"

namespace kernfit {

/// A window of r by s that slides over an image of h by w, as in im2col and in pooling.
struct Window {
  std::int64_t h = 1;
  std::int64_t w = 1;
  std::int64_t r = 1;
  std::int64_t s = 1;
  std::int64_t stride_y = 1;
  std::int64_t stride_x = 1;
  std::int64_t pad_top = 0;
  std::int64_t pad_left = 0;
  std::int64_t pad_bottom = 0;
  std::int64_t pad_right = 0;
  std::int64_t dilation_y = 1;
  std::int64_t dilation_x = 1;

  [[nodiscard]] std::int64_t window_height() const { return (r - 1) * dilation_y + 1; }
  [[nodiscard]] std::int64_t window_width() const { return (s - 1) * dilation_x + 1; }
  /// False where it may stride over some pixels.
  [[nodiscard]] bool reads_every_pixel() const {
    return stride_y * stride_x == 1 || (dilation_y * dilation_x == 1 && stride_y <= r && stride_x <= s);
  }

  /// `others`, and its sizes under the names that routines and references read.
  [[nodiscard]] std::vector<Routine::Constant> constants(std::vector<Routine::Constant> others) const {
    others.insert(others.end(), {{"kHeight", h},
                                 {"kWidth", w},
                                 {"kFilterHeight", r},
                                 {"kFilterWidth", s},
                                 {"kStrideY", stride_y},
                                 {"kStrideX", stride_x},
                                 {"kDilationY", dilation_y},
                                 {"kDilationX", dilation_x},
                                 {"kPadTop", pad_top},
                                 {"kPadLeft", pad_left}});
    return others;
  }
};

}  // namespace kernfit
