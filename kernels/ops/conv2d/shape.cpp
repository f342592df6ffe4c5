#include "kernels/ops/conv2d/shape.h"

#include <fmt/format.h>

#include <numeric>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/workload_keys.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

// Kernels index with 32 bits. The smaller limit leaves room for a coordinate plus a tile that overhangs.
constexpr std::int64_t kMaxElements = INT32_MAX;
constexpr std::int64_t kMaxSide = std::int64_t{1} << 24;

void require_range(std::string_view key, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) {
    throw InputError(fmt::format("key '{}' is {}, and must be from {} to {}", key, value, least, most));
  }
}

void require_divisible(std::string_view key, std::int64_t channels, std::int64_t groups) {
  if (channels % groups != 0) {
    throw InputError(fmt::format("key 'groups' is {}, which does not divide the {} channels of key '{}'",
                                 groups, channels, key));
  }
}

void require_window_fits(std::string_view key, std::int64_t window, std::string_view side,
                         std::int64_t padded) {
  if (window > padded) {
    throw InputError(
        fmt::format("key '{}': the kernel spans {}, which is larger than the padded input's {} of {}", key,
                    window, side, padded));
  }
}

void require_indexable(std::string_view tensor, std::initializer_list<std::int64_t> shape) {
  if (product(shape) > kMaxElements) {
    throw InputError(
        fmt::format("the {} ({}) has 2^31 elements or more, and kernels use 32-bit indices; "
                    "use a smaller batch (key 'n') or tile the tensor",
                    tensor, fmt::join(shape, "x")));
  }
}

std::string pair_text(std::int64_t y, std::int64_t x) {
  return y == x ? fmt::format("{}", y) : fmt::format("{}x{}", y, x);
}

std::string pad_text(const Conv2d& conv) {
  if (conv.pad_top == conv.pad_bottom && conv.pad_left == conv.pad_right)
    return pair_text(conv.pad_top, conv.pad_left);
  return fmt::format("{}x{}x{}x{}", conv.pad_top, conv.pad_left, conv.pad_bottom, conv.pad_right);
}

DType dtype_of(const WorkloadKeys& keys, const std::string& key) {
  try {
    return parse_dtype(keys.text(key, "f32"));
  } catch (const InputError& error) {
    throw InputError(fmt::format("key '{}': {}", key, error.what()));
  }
}

}  // namespace

Conv2d Conv2d::parse(std::string_view text) {
  const WorkloadKeys keys(text, {"n", "c", "h", "w", "k", "r", "s", "stride", "pad", "dilation", "groups",
                                 "dtype", "accumulate", "layout", "epilogue"});
  const auto stride = keys.integers("stride", 1, 2);
  const auto pad = keys.integers("pad", 0, 4);
  const auto dilation = keys.integers("dilation", 1, 2);
  const DType accumulate = dtype_of(keys, "accumulate");
  if (accumulate != DType::F32 && accumulate != DType::F16)
    throw InputError("key 'accumulate' is f32 or f16");
  if (keys.text("layout", "nhwc") != "nhwc")
    throw InputError("key 'layout': only nhwc (channels last) is supported");

  Conv2d conv{.n = keys.integer("n", 1),
              .c = keys.integer("c"),
              .h = keys.integer("h"),
              .w = keys.integer("w", keys.integer("h")),
              .k = keys.integer("k"),
              .r = keys.integer("r", 1),
              .s = keys.integer("s", keys.integer("r", 1)),
              .stride_y = stride[0],
              .stride_x = stride[1],
              .pad_top = pad[0],
              .pad_left = pad[1],
              .pad_bottom = pad[2],
              .pad_right = pad[3],
              .dilation_y = dilation[0],
              .dilation_x = dilation[1],
              .groups = keys.integer("groups", 1),
              .dtype = dtype_of(keys, "dtype"),
              .accumulate_f16 = accumulate == DType::F16,
              .epilogue = Epilogue::parse(keys.text("epilogue", "none"))};
  conv.validate();
  return conv;
}

void Conv2d::validate() const {
  require_range("n", n, 1, kMaxElements);
  for (const auto& [key, value] : {std::pair("c", c),
                                   {"h", h},
                                   {"w", w},
                                   {"k", k},
                                   {"r", r},
                                   {"s", s},
                                   {"stride", stride_y},
                                   {"stride", stride_x},
                                   {"dilation", dilation_y},
                                   {"dilation", dilation_x},
                                   {"groups", groups}}) {
    require_range(key, value, 1, kMaxSide);
  }
  for (const std::int64_t pad : {pad_top, pad_left, pad_bottom, pad_right})
    require_range("pad", pad, 0, kMaxSide);
  require_divisible("c", c, groups);
  require_divisible("k", k, groups);
  require_window_fits("r", window_height(), "height", h + pad_top + pad_bottom);
  require_window_fits("s", window_width(), "width", w + pad_left + pad_right);
  require_indexable("input", {n, h, w, c});
  require_indexable("weight tensor", {k, r, s, group_channels()});
  require_indexable("output", {n, p(), q(), k});
  if (accumulate_f16 && dtype != DType::F16) throw InputError("key 'accumulate': f16 needs dtype=f16");
}

std::string Conv2d::text() const {
  return fmt::format(
      "conv2d:n={},c={},h={},w={},k={},r={},s={},stride={},pad={},dilation={},groups={},dtype={}{},layout="
      "nhwc,"
      "epilogue={}",
      n, c, h, w, k, r, s, pair_text(stride_y, stride_x), pad_text(*this), pair_text(dilation_y, dilation_x),
      groups, to_string(dtype), accumulate_f16 ? ",accumulate=f16" : "", epilogue.text());
}

std::string Conv2d::label() const {
  std::string label = fmt::format("conv2d {}x{}x{}x{} -> {} {}x{}", n, c, h, w, k, r, s);
  if (stride_y * stride_x > 1) label += " s" + pair_text(stride_y, stride_x);
  if (pad_top + pad_left + pad_bottom + pad_right > 0) label += " p" + pad_text(*this);
  if (dilation_y * dilation_x > 1) label += " d" + pair_text(dilation_y, dilation_x);
  if (groups > 1) label += fmt::format(" g{}", groups);
  label += fmt::format(" {}{}", to_string(dtype), accumulate_f16 ? "/f16" : "");
  return epilogue.steps.empty() ? label : label + " " + epilogue.text();
}

double Conv2d::footprint_bytes() const {
  const std::int64_t outputs = pixels() * k * (epilogue.has(Epilogue::Kind::Add) ? 2 : 1);
  const std::int64_t inputs = std::min(n * h * w, saturating_multiply(pixels(), r * s)) * c;
  return static_cast<double>((inputs + k * terms() + outputs) * element_bytes());
}

Conv2d Conv2d::with_merged_pixels() const {
  const std::int64_t merged = std::gcd(std::gcd(stride_x, s), std::gcd(w, pad_left));
  if (groups > 1 || dilation_x > 1 || merged == 1) return *this;
  Conv2d wider = *this;
  wider.c *= merged;
  wider.w /= merged;
  wider.s /= merged;
  wider.stride_x /= merged;
  wider.pad_left /= merged;
  wider.pad_right /= merged;
  return wider;
}

}  // namespace kernfit
