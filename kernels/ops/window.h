#pragma once

#include "kernels/ir/program.h"
#include "kernels/ops/workload_keys.h"

namespace kernfit {

/// A window that slides over an image: the keys that convolutions and pooling share.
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

  /// `others`, after the keys that `parse` reads.
  static std::vector<std::string> keys_with(std::vector<std::string> others);
  static Window parse(const WorkloadKeys& keys);

  // These throw InputError naming the key at fault.
  void require_ranges() const;
  void require_fit() const;

  [[nodiscard]] std::int64_t window_height() const { return (r - 1) * dilation_y + 1; }
  [[nodiscard]] std::int64_t window_width() const { return (s - 1) * dilation_x + 1; }
  /// False where it may stride over some pixels.
  [[nodiscard]] bool reads_every_pixel() const {
    return stride_y * stride_x == 1 || (dilation_y * dilation_x == 1 && stride_y <= r && stride_x <= s);
  }

  // Its sizes, under the names that routines and reference kernels read.
  [[nodiscard]] std::vector<Routine::Constant> routine_constants() const;
  [[nodiscard]] std::vector<Routine::Constant> reference_constants() const;

  /// The keys from `r` on.
  [[nodiscard]] std::string window_text() const;
  /// Such as "3x3 s2 p1".
  [[nodiscard]] std::string window_label() const;
};

/// The places of a window along one axis; less than 1 if there is none. With `ceil`, a last window that
/// overhangs the padding counts, unless it starts beyond the input.
std::int64_t window_positions(std::int64_t size, std::int64_t span, std::int64_t stride,
                              std::int64_t pad_before, std::int64_t pad_after, bool ceil);

/// `2`, or `2x1` where the two differ.
std::string pair_text(std::int64_t y, std::int64_t x);

}  // namespace kernfit
