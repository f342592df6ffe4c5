#include "kernels/ops/window.h"

#include "core/arithmetic.h"
#include "core/errors.h"

namespace kernfit {
namespace {

void require_within(std::string_view key, std::int64_t window, std::string_view side, std::int64_t padded) {
  if (window > padded)
    throw input_error("key '{}': the kernel spans {}, which is larger than the padded input's {} of {}", key,
                      window, side, padded);
}

std::string pad_text(const Window& window) {
  if (window.pad_top == window.pad_bottom && window.pad_left == window.pad_right)
    return pair_text(window.pad_top, window.pad_left);
  return fmt::format("{}x{}x{}x{}", window.pad_top, window.pad_left, window.pad_bottom, window.pad_right);
}

}  // namespace

std::string pair_text(std::int64_t y, std::int64_t x) {
  return y == x ? fmt::format("{}", y) : fmt::format("{}x{}", y, x);
}

std::vector<std::string> window_keys(std::vector<std::string> others) {
  others.insert(others.begin(), {"h", "w", "r", "s", "stride", "pad", "dilation", "layout"});
  return others;
}

Window parse_window(const WorkloadKeys& keys) {
  if (keys.text("layout", "nhwc") != "nhwc")
    throw InputError("key 'layout': only nhwc (channels last) is supported");
  const auto stride = keys.integers("stride", 1, 2);
  const auto pad = keys.integers("pad", 0, 4);
  const auto dilation = keys.integers("dilation", 1, 2);
  const std::int64_t height = keys.integer("h");
  const std::int64_t rows = keys.integer("r", 1);
  return {height,      keys.integer("w", height),
          rows,        keys.integer("s", rows),
          stride[0],   stride[1],
          pad[0],      pad[1],
          pad[2],      pad[3],
          dilation[0], dilation[1]};
}

void require_ranges(const Window& window) {
  require_sizes({{"h", window.h},
                 {"w", window.w},
                 {"r", window.r},
                 {"s", window.s},
                 {"stride", window.stride_y},
                 {"stride", window.stride_x},
                 {"dilation", window.dilation_y},
                 {"dilation", window.dilation_x}});
  for (const std::int64_t pad : {window.pad_top, window.pad_left, window.pad_bottom, window.pad_right})
    require_range("pad", pad, 0, kLargestSide);
}

void require_fit(const Window& window) {
  require_within("r", window.window_height(), "height", window.h + window.pad_top + window.pad_bottom);
  require_within("s", window.window_width(), "width", window.w + window.pad_left + window.pad_right);
}

std::int64_t window_positions(std::int64_t size, std::int64_t span, std::int64_t stride,
                              std::int64_t pad_before, std::int64_t pad_after, bool ceil) {
  const std::int64_t room = size + pad_before + pad_after - span;
  if (!ceil) return room < 0 ? 0 : room / stride + 1;
  const std::int64_t count = ceil_div(room, stride) + 1;
  return (count - 1) * stride >= size + pad_before ? count - 1 : count;
}

std::string window_text(const Window& window) {
  return fmt::format("r={},s={},stride={},pad={},dilation={}", window.r, window.s,
                     pair_text(window.stride_y, window.stride_x), pad_text(window),
                     pair_text(window.dilation_y, window.dilation_x));
}

std::string window_label(const Window& window) {
  std::string label = fmt::format("{}x{}", window.r, window.s);
  if (window.stride_y * window.stride_x > 1) label += " s" + pair_text(window.stride_y, window.stride_x);
  if (window.pad_top + window.pad_left + window.pad_bottom + window.pad_right > 0)
    label += " p" + pad_text(window);
  if (window.dilation_y * window.dilation_x > 1)
    label += " d" + pair_text(window.dilation_y, window.dilation_x);
  return label;
}

}  // namespace kernfit
