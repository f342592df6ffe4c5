#include "kernels/ops/conv2d/routine.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit::conv2d {

gemm::Gemm gemm_of(const Conv2d& conv) {
  const DType dtype = conv.math.dtype;
  const std::int64_t vector = widest_vector(dtype, conv.group_channels());
  gemm::Output output = gemm::Output::of(conv.math, conv.columns(), conv.k);
  output.layout = "ChannelsLast";
  output.layout_constants = {{"kOutChannels", conv.k}};
  output.pitch = pitch_or(conv.pitches.output, conv.k);
  output.residual_pitch = pitch_or(conv.pitches.residual, conv.k);
  return {conv.groups,
          conv.pixels(),
          conv.columns(),
          conv.reduction(),
          {dtype,
           gemm::Im2colLoader{conv, conv.n, conv.c, conv.group_channels(), conv.p(), conv.q(),
                              conv.input_pitch()},
           vector},
          {conv.math.weight_type(), gemm::OperandB::Loader::Packed, vector},
          conv.math.accumulator(),
          std::move(output),
          {gemm::Axis::of("g"), {{"n", "p", "q"}, "m"}, gemm::Axis::of("k"), {{"r", "s", "c"}, "t"}}};
}

WidePatch::WidePatch(const Conv2d& conv, std::int64_t tile_height, std::int64_t tile_width)
    : pixel_bytes(round_up(conv.c * conv.element_bytes(), 32)),
      height(saturating_add(saturating_multiply(tile_height - 1, conv.stride_y), conv.window_height())),
      width(saturating_add(saturating_multiply(tile_width - 1, conv.stride_x), conv.window_width())) {}

std::int64_t WidePatch::bytes() const { return product({height, width, pixel_bytes + 16}); }

std::int64_t WidePatch::weight_bytes(const Conv2d& conv, std::int64_t columns) const {
  return product({conv.r, conv.s, pixel_bytes, columns});
}

Buffer WidePatch::fragments(const Conv2d& conv, std::int64_t columns, gemm::MmaKind kind) const {
  const std::int64_t half = 16 / conv.element_bytes();
  Packing packing{
      .source = "weight",
      .view = {conv.k, conv.r * conv.s, conv.c},
      .dims = {
          {0, columns, ceil_div(conv.k, columns)}, {1, 1, conv.r * conv.s}, {2, 2 * half, pixel_bytes / 32}}};
  std::ranges::copy(
      gemm::b_fragment_dims(0, columns, gemm::mma_run(conv.math.output_type(), columns), {2, half, 2}, kind),
      std::back_inserter(packing.dims));
  packing.dims.push_back({2, 1, half});
  return packed_buffer("packed_weight", conv.math.weight_type(), std::move(packing));
}

void WidePatch::add_constants(Routine& routine) const {
  routine.add({{"kPixelBytes", pixel_bytes}, {"kPatchHeight", height}, {"kPatchWidth", width}});
}

StemPatch::StemPatch(const Conv2d& conv, std::int64_t tile_height, std::int64_t tile_width)
    // Fragment rows must start at multiples of 16 bytes, so 8-byte pixels need windows that start at even
    // ones.
    : pixel_bytes(conv.c * conv.element_bytes() <= 8 && conv.stride_x % 2 == 0 && conv.dilation_x == 1 ? 8
                                                                                                       : 16),
      row_steps(ceil_div(conv.s * pixel_bytes, 32)),
      height(saturating_add(saturating_multiply(tile_height - 1, conv.stride_y), conv.window_height())),
      width(saturating_add(saturating_multiply(tile_width - 1, conv.stride_x),
                           (row_steps * 32 / pixel_bytes - 1) * conv.dilation_x + 1)) {}

std::int64_t StemPatch::bytes() const { return product({height, width, pixel_bytes}); }

std::int64_t StemPatch::weight_bytes(const Conv2d& conv, std::int64_t columns) const {
  return product({conv.r, row_steps, columns, 32});
}

Buffer StemPatch::fragments(const Conv2d& conv, std::int64_t columns, gemm::MmaKind kind) const {
  const std::int64_t chunk_taps = 16 / pixel_bytes;
  Packing packing{
      .source = "weight",
      .view = {conv.k, conv.r, conv.s, conv.c},
      .dims = {{0, columns, ceil_div(conv.k, columns)}, {1, 1, conv.r}, {2, 2 * chunk_taps, row_steps}}};
  std::ranges::copy(gemm::b_fragment_dims(0, columns, gemm::mma_run(conv.math.output_type(), columns),
                                          {2, chunk_taps, 2}, kind),
                    std::back_inserter(packing.dims));
  packing.dims.insert(packing.dims.end(), {{2, 1, chunk_taps}, {3, 1, pixel_bytes / conv.element_bytes()}});
  return packed_buffer("packed_weight", conv.math.dtype, std::move(packing));
}

void StemPatch::add_constants(Routine& routine) const {
  routine.add({{"kPixelBytes", pixel_bytes},
               {"kPatchHeight", height},
               {"kPatchWidth", width},
               {"kRowSteps", row_steps}});
}

Routine direct_routine(const Conv2d& conv, std::int64_t tile_channels, bool vectorized,
                       std::string_view header, std::string_view type) {
  gemm::Gemm whole = gemm_of(conv);
  whole.n = conv.k;
  whole.output.vector = gemm::Output::of(conv.math, conv.k, conv.k).vector;
  Routine routine = whole.routine(tile_channels, vectorized);
  routine.header = header;
  routine.type = type;
  return routine;
}

}  // namespace kernfit::conv2d
