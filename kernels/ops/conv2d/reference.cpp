#include "kernels/ops/conv2d/reference.h"

#include <fmt/format.h>

#include <cmath>

#include "core/arithmetic.h"
#include "core/embedded.h"

namespace kernfit::conv2d {
namespace {

using Kind = Epilogue::Kind;

int mantissa_bits(DType dtype) {
  if (dtype == DType::F16) return 10;
  return dtype == DType::Bf16 ? 7 : 23;
}

float power_of_two(int exponent) { return std::ldexp(1.0F, exponent); }

/// Scales the weights so that sums are near 1, where no activation saturates.
int weight_shift(const Conv2d& conv) {
  return std::min(10, std::ilogb(static_cast<double>(conv.terms())) / 2);
}

Tolerance tolerance(const Conv2d& conv, CheckKind kind) {
  const float last_places = power_of_two(1 - mantissa_bits(conv.dtype));
  if (kind == CheckKind::Exact)
    return conv.epilogue.is_exact() ? Tolerance{} : Tolerance{1e-5F, last_places + 1e-5F};
  // Rounding errors add up like a random walk over the terms.
  const float walk = std::sqrt(static_cast<float>(conv.terms()));
  if (conv.accumulate_f16) return {power_of_two(-10) * (4 + walk), last_places};
  if (conv.dtype == DType::Tf32) return {4e-3F, 1e-3F};
  return {2e-6F * (8 + walk), last_places + 1e-5F};
}

}  // namespace

std::vector<Buffer> tensors(const Conv2d& conv) {
  const std::vector<std::int64_t> output = {conv.n, conv.p(), conv.q(), conv.k};
  std::vector<Buffer> buffers;
  buffers.reserve(8);
  buffers.push_back({"input", BufferRole::Input, conv.dtype, {conv.n, conv.h, conv.w, conv.c}});
  buffers.push_back(
      {"weight", BufferRole::Input, conv.dtype, {conv.k, conv.r, conv.s, conv.group_channels()}});
  if (conv.epilogue.has(Kind::Bias)) buffers.push_back({"bias", BufferRole::Input, DType::F32, {conv.k}});
  if (conv.epilogue.has(Kind::Add)) buffers.push_back({"residual", BufferRole::Input, conv.dtype, output});
  buffers.push_back({"output", BufferRole::Output, conv.dtype, output});
  return buffers;
}

Check check(const Conv2d& conv, CheckKind kind, std::uint32_t seed) {
  Fill data{.magnitude = 1 << mantissa_bits(conv.dtype), .scale = power_of_two(-mantissa_bits(conv.dtype))};
  // Narrow sums and outputs hold only small integers exactly.
  if (kind == CheckKind::Exact)
    data = {.magnitude = conv.accumulate_f16 || conv.dtype == DType::Bf16 ? 1 : 2};
  Check result{.tolerance = tolerance(conv, kind)};
  for (const Buffer& buffer : tensors(conv)) {
    if (buffer.role != BufferRole::Input) continue;
    Fill& fill = result.fills[buffer.name] = data;
    fill.seed = 8 * seed + static_cast<std::uint32_t>(result.fills.size());
    if (buffer.name == "weight") fill.scale *= power_of_two(-weight_shift(conv));
    if (buffer.name == "bias" && kind == CheckKind::Exact)
      fill = {fill.seed, 8, power_of_two(-weight_shift(conv))};
  }
  return result;
}

Reference reference(const Conv2d& conv) {
  constexpr std::int64_t kThreads = 256;
  Plan plan{.buffers = tensors(conv)};
  Launch launch{"reference", {ceil_div(plan.buffers.back().elements(), kThreads), 1, 1}, {kThreads, 1, 1}};
  for (const Buffer& buffer : plan.buffers) launch.arguments.push_back(buffer.name);
  std::string source = amalgamate({"kernels/device/conv2d_reference.cuh"});
  source += fmt::format(
      "struct Shape {{\n"
      "  static constexpr int n = {}, c = {}, h = {}, w = {}, k = {}, r = {}, s = {}, p = {}, q = {}, groups "
      "= {};\n"
      "  static constexpr int stride_y = {}, stride_x = {}, dilation_y = {}, dilation_x = {};\n"
      "  static constexpr int pad_top = {}, pad_left = {}, type = {};\n"
      "{}}};\n"
      "extern \"C\" __global__ void reference(void* {}) {{\n"
      "  conv2d_reference<Shape>(input, weight, {}, {}, output);\n"
      "}}\n",
      conv.n, conv.c, conv.h, conv.w, conv.k, conv.r, conv.s, conv.p(), conv.q(), conv.groups, conv.stride_y,
      conv.stride_x, conv.dilation_y, conv.dilation_x, conv.pad_top, conv.pad_left,
      static_cast<int>(conv.dtype), conv.epilogue.reference_member(), fmt::join(launch.arguments, ", void* "),
      conv.epilogue.has(Kind::Bias) ? "bias" : "nullptr",
      conv.epilogue.has(Kind::Add) ? "residual" : "nullptr");
  plan.launches.push_back(std::move(launch));
  return {std::move(plan), std::move(source)};
}

double expected(const Conv2d& conv, const Check& check, std::int64_t index) {
  const Fill& input = check.fills.at("input");
  const Fill& weight = check.fills.at("weight");
  const std::int64_t channel = index % conv.k;
  const std::int64_t pixel = index / conv.k;
  const std::int64_t image = pixel / (conv.p() * conv.q());
  const std::int64_t top = pixel / conv.q() % conv.p() * conv.stride_y - conv.pad_top;
  const std::int64_t left = pixel % conv.q() * conv.stride_x - conv.pad_left;
  const std::int64_t depth = conv.group_channels();

  double sum = 0;
  for (std::int64_t r = 0; r < conv.r; ++r) {
    for (std::int64_t s = 0; s < conv.s; ++s) {
      const std::int64_t y = top + r * conv.dilation_y;
      const std::int64_t x = left + s * conv.dilation_x;
      if (y < 0 || y >= conv.h || x < 0 || x >= conv.w) continue;
      const std::int64_t inputs =
          ((image * conv.h + y) * conv.w + x) * conv.c + channel / conv.columns() * depth;
      const std::int64_t weights = ((channel * conv.r + r) * conv.s + s) * depth;
      for (std::int64_t c = 0; c < depth; ++c) sum += double{input.at(inputs + c)} * weight.at(weights + c);
    }
  }
  return conv.epilogue.apply(sum, conv.epilogue.has(Kind::Bias) ? check.fills.at("bias").at(channel) : 0,
                             conv.epilogue.has(Kind::Add) ? check.fills.at("residual").at(index) : 0);
}

}  // namespace kernfit::conv2d
