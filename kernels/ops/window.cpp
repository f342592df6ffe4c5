#include "kernels/ops/window.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

void require_within(std::string_view key, std::int64_t window, std::string_view side, std::int64_t padded) {
  if (window > padded) {
    throw InputError(
        fmt::format("key '{}': the kernel spans {}, which is larger than the padded input's {} of {}", key,
                    window, side, padded));
  }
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

std::vector<std::string> Window::keys_with(std::vector<std::string> others) {
  others.insert(others.begin(), {"h", "w", "r", "s", "stride", "pad", "dilation", "layout"});
  return others;
}

Window Window::parse(const WorkloadKeys& keys) {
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

void Window::require_ranges() const {
  require_sizes({{"h", h},
                 {"w", w},
                 {"r", r},
                 {"s", s},
                 {"stride", stride_y},
                 {"stride", stride_x},
                 {"dilation", dilation_y},
                 {"dilation", dilation_x}});
  for (const std::int64_t pad : {pad_top, pad_left, pad_bottom, pad_right})
    require_range("pad", pad, 0, kLargestSide);
}

void Window::require_fit() const {
  require_within("r", window_height(), "height", h + pad_top + pad_bottom);
  require_within("s", window_width(), "width", w + pad_left + pad_right);
}

std::int64_t window_positions(std::int64_t size, std::int64_t span, std::int64_t stride,
                              std::int64_t pad_before, std::int64_t pad_after, bool ceil) {
  const std::int64_t room = size + pad_before + pad_after - span;
  if (!ceil) return room < 0 ? 0 : room / stride + 1;
  const std::int64_t count = ceil_div(room, stride) + 1;
  return (count - 1) * stride >= size + pad_before ? count - 1 : count;
}

std::vector<Routine::Constant> Window::routine_constants() const {
  return {
      {"kHeight", h},         {"kWidth", w},          {"kFilterHeight", r},       {"kFilterWidth", s},
      {"kStrideY", stride_y}, {"kStrideX", stride_x}, {"kDilationY", dilation_y}, {"kDilationX", dilation_x},
      {"kPadTop", pad_top},   {"kPadLeft", pad_left}};
}

std::vector<Routine::Constant> Window::reference_constants() const {
  return {{"h", h},
          {"w", w},
          {"r", r},
          {"s", s},
          {"stride_y", stride_y},
          {"stride_x", stride_x},
          {"dilation_y", dilation_y},
          {"dilation_x", dilation_x},
          {"pad_top", pad_top},
          {"pad_left", pad_left},
          {"pad_bottom", pad_bottom},
          {"pad_right", pad_right}};
}

std::string Window::window_text() const {
  return fmt::format("r={},s={},stride={},pad={},dilation={}", r, s, pair_text(stride_y, stride_x),
                     pad_text(*this), pair_text(dilation_y, dilation_x));
}

std::string Window::window_label() const {
  std::string label = fmt::format("{}x{}", r, s);
  if (stride_y * stride_x > 1) label += " s" + pair_text(stride_y, stride_x);
  if (pad_top + pad_left + pad_bottom + pad_right > 0) label += " p" + pad_text(*this);
  if (dilation_y * dilation_x > 1) label += " d" + pair_text(dilation_y, dilation_x);
  return label;
}

}  // namespace kernfit
