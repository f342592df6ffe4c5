#include "kernels/ops/conv_transpose/conv_transpose.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/references.h"
#include "kernels/ops/slices.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

/// One axis of the plain convolution whose outputs are cells of `stride` pixels. See SubPixels.
struct CellAxis {
  std::int64_t dilation;
  std::int64_t taps;
  std::int64_t pad_before;
  std::int64_t pad_after;

  CellAxis(std::int64_t size, std::int64_t span, std::int64_t stride, std::int64_t spacing, std::int64_t pad,
           std::int64_t outputs)
      : dilation(stride == 1 ? spacing : 1),
        taps((span - 1) / (stride * dilation) + 1),
        pad_before((taps - 1) * dilation - pad / stride),
        pad_after(ceil_div(outputs + pad, stride) - size) {}
};

Conv2d cells_of(const ConvTranspose& conv) {
  const Conv2d& keys = conv.keys;
  const CellAxis y(keys.h, keys.window_height(), keys.stride_y, keys.dilation_y, keys.pad_top, conv.height());
  const CellAxis x(keys.w, keys.window_width(), keys.stride_x, keys.dilation_x, keys.pad_left, conv.width());
  return {{keys.h, keys.w, y.taps, x.taps, 1, 1, y.pad_before, x.pad_before, y.pad_after, x.pad_after,
           y.dilation, x.dilation},
          keys.n,
          keys.c,
          product({keys.k, keys.stride_y, keys.stride_x}),
          keys.groups,
          keys.math,
          keys.pitches};
}

std::vector<Family> families_of(const ConvTranspose& conv) {
  const Conv2d& keys = conv.keys;
  gemm::Gemm cells = conv2d::gemm_of(cells_of(conv));
  cells.axes.n = {{"phase", "k"}, "j"};
  cells.b.loader = gemm::OperandB::Loader::Gathered;
  cells.output.vector = widest_vector(keys.math.dtype, keys.columns());
  cells.output.pitch = pitch_or(keys.pitches.output, keys.k);
  cells.output.residual_pitch = pitch_or(keys.pitches.residual, keys.k);
  cells.output.layout = "SubPixels";
  cells.output.layout_header = "kernels/ops/conv_transpose/sub_pixels.cuh";
  cells.output.layout_constants = {{"kPhasesY", keys.stride_y},
                                   {"kPhasesX", keys.stride_x},
                                   {"kPhaseChannels", keys.columns()},
                                   {"kCropTop", keys.pad_top % keys.stride_y},
                                   {"kCropLeft", keys.pad_left % keys.stride_x},
                                   {"kImageHeight", conv.height()},
                                   {"kImageWidth", conv.width()},
                                   {"kTapsY", keys.r},
                                   {"kTapsX", keys.s},
                                   {"kTapSpacingY", keys.dilation_y},
                                   {"kTapSpacingX", keys.dilation_x}};
  return {gemm::mma_family(cells), gemm::simt_family(cells), gemm::volta_family(cells),
          gemm::half2_family(cells)};
}

WorkloadNames names_of(const ConvTranspose& conv) {
  const Conv2d& keys = conv.keys;
  const std::string core =
      fmt::format("conv_transpose:{},output_pad={},{},layout=nhwc,epilogue=", keys.size_text(),
                  pair_text(conv.extra_y, conv.extra_x), keys.math.type_text());
  return {"conv_transpose", core + keys.math.epilogue.text(), core + "none", "conv_transpose " + keys.label(),
          2 * keys.n * keys.h * keys.w * keys.k * keys.reduction()};
}

/// The input coordinate that reaches an output through a tap; -1 if none does.
std::int64_t source_of(std::int64_t shifted, std::int64_t stride, std::int64_t size) {
  return shifted >= 0 && shifted % stride == 0 && shifted / stride < size ? shifted / stride : -1;
}

class ConvTransposeOperation final : public Contraction {
 public:
  ConvTransposeOperation(const ConvTranspose& conv, const Conv2d& keys)
      : Contraction(names_of(conv), families_of(conv), keys.math,
                    {{keys.n, keys.h, keys.w, keys.c},
                     {keys.k, keys.r, keys.s, keys.group_channels()},
                     {keys.n, conv.height(), conv.width(), keys.k},
                     cells_of(conv).reduction()},
                    keys.reads_every_pixel()),
        conv_(conv) {}

  [[nodiscard]] Program program() const override {
    const Conv2d cells = cells_of(conv_);
    return loop_nest(buffers(),
                     {{"n", cells.n},
                      {"p", cells.p()},
                      {"q", cells.q()},
                      {"g", cells.groups},
                      {"phase", conv_.keys.stride_y * conv_.keys.stride_x},
                      {"k", conv_.keys.columns()}},
                     {{"r", cells.r}, {"s", cells.s}, {"c", cells.group_channels()}});
  }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    ConvTranspose sliced = conv_;
    sliced.keys.pitches = pitches;
    return make_conv_transpose(sliced);
  }

  [[nodiscard]] Reference reference() const override {
    return reference_from("kernels/ops/conv2d/conv2d_reference.cuh", "conv_transpose_sum",
                          conv2d_constants(conv_.keys, conv_.height(), conv_.width()));
  }

 private:
  [[nodiscard]] double dot(const HostInput& input, const HostInput& weight,
                           std::int64_t index) const override {
    const Conv2d& keys = conv_.keys;
    const std::int64_t channel = index % keys.k;
    const std::int64_t line = index / keys.k / conv_.width();
    const std::int64_t depth = keys.group_channels();
    double sum = 0;
    for (std::int64_t tap = 0; tap < keys.r * keys.s; ++tap) {
      const std::int64_t y = source_of(line % conv_.height() + keys.pad_top - tap / keys.s * keys.dilation_y,
                                       keys.stride_y, keys.h);
      const std::int64_t x =
          source_of(index / keys.k % conv_.width() + keys.pad_left - tap % keys.s * keys.dilation_x,
                    keys.stride_x, keys.w);
      if (y < 0 || x < 0) continue;
      const std::int64_t inputs =
          ((line / conv_.height() * keys.h + y) * keys.w + x) * keys.c + channel / keys.columns() * depth;
      for (std::int64_t c = 0; c < depth; ++c)
        sum += input(inputs + c) * weight((channel * keys.r * keys.s + tap) * depth + c);
    }
    return sum;
  }

  ConvTranspose conv_;
};

}  // namespace

OperationPtr make_conv_transpose(const ConvTranspose& conv) {
  conv.keys.validate_operands();
  if (conv.keys.math.is_scaled()) throw InputError("conv_transpose has no kernels for 8-bit tensors");
  for (const std::int64_t extra : {conv.extra_y, conv.extra_x})
    require_range("output_pad", extra, 0, kLargestSide);
  if (conv.height() < 1 || conv.width() < 1) throw InputError("key 'pad' crops the whole output away");
  require_indexable("output", {conv.keys.n, conv.height(), conv.width(), conv.keys.k});
  const Conv2d cells = cells_of(conv);
  require_indexable("output in whole strides", {cells.pixels(), cells.k});
  require_indexable("dilated filter",
                    {cells.k, cells.window_height(), cells.window_width(), cells.group_channels()});
  return on_slices(std::make_shared<ConvTransposeOperation>(conv, conv.keys), conv.keys.pitches);
}

OperationPtr parse_conv_transpose(std::string_view text) {
  std::vector<std::string> names = Conv2d::keys();
  names.emplace_back("output_pad");
  const WorkloadKeys keys(text, names);
  const auto extra = keys.integers("output_pad", 0, 2);
  return make_conv_transpose({Conv2d::parse(keys), extra[0], extra[1]});
}

}  // namespace kernfit
