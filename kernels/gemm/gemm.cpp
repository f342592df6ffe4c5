#include "kernels/gemm/gemm.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"

namespace kernfit::gemm {

namespace {

void add_constants(const StridedLoader& matrix, Routine& routine) {
  routine.add(
      {{"kStrideBatch", matrix.batch_stride}, {"kStrideM", matrix.m_stride}, {"kStrideK", matrix.k_stride}});
}

void add_constants(const Im2colLoader& in, Routine& routine) {
  const std::int64_t bottom = (in.p - 1) * in.stride_y + in.window_height() - in.pad_top;
  const std::int64_t right = (in.q - 1) * in.stride_x + in.window_width() - in.pad_left;
  routine.constants = in.constants(std::move(routine.constants));
  routine.add({{"kChannels", in.channels},
               {"kInPitch", in.pitch},
               {"kGroupChannels", in.group_channels},
               {"kOutHeight", in.p},
               {"kOutWidth", in.q},
               {"kBoundY", in.pad_top > 0 || bottom > in.h ? in.h : 0},
               {"kBoundX", in.pad_left > 0 || right > in.w ? in.w : 0}});
}

void add_constants(const ConcatLoader& concat, Routine& routine) {
  const auto& [first, second] = concat.parts;
  routine.add({{"kOutHeight", first.resampled(first.h)},
               {"kOutWidth", first.resampled(first.w)},
               {"kCommonChannels", std::gcd(first.c, second.c)}});
  routine.members += nested_parameters("FirstPart", {.constants = first.constants()}) +
                     nested_parameters("SecondPart", {.constants = second.constants()});
}

}  // namespace

std::vector<Routine::Constant> ConcatLoader::Part::constants() const {
  return {{"kChannels", c},    {"kHeight", h},          {"kWidth", w},
          {"kStride", stride}, {"kUpsample", upsample}, {"kPitch", pitch}};
}

std::vector<Family> all_families(const Gemm& gemm) {
  return {mma_family(gemm),
          simt_family(gemm),
          wgmma_family(gemm),
          mma_family(gemm, SplitK::InCluster),
          simt_family(gemm, SplitK::InCluster),
          volta_family(gemm),
          half2_family(gemm),
          dp4a_family(gemm)};
}

Output Output::of(const SumMath& math, std::int64_t columns, std::int64_t channels) {
  return {.dtype = math.output_type(),
          .epilogue = math.epilogue,
          .vector = std::min(widest_vector(math.output_type(), columns),
                             widest_vector(math.residual_type(), columns)),
          .pitch = channels,
          .residual_pitch = channels,
          .residual = math.residual,
          .scaled_channels = math.is_scaled() ? channels : 0};
}

void Axis::fuse(Schedule& schedule) const {
  if (loops.size() > 1) schedule.add({step::Fuse{{loops.begin(), loops.end()}, name}});
}

double Gemm::footprint_bytes() const {
  // Windows may overlap, or stride over some pixels.
  const Im2colLoader* in = im2col();
  const std::int64_t inputs =
      in != nullptr ? std::min(in->images * in->h * in->w, saturating_multiply(m, taps())) * in->channels
                    : batch * m * k;
  const std::int64_t outputs = batch * m * n * (output.has_residual() ? 2 : 1);
  return static_cast<double>(inputs * size_of(a.dtype) + batch * n * k * size_of(b.dtype) +
                             outputs * size_of(output.dtype));
}

Routine Gemm::routine(std::int64_t tile_n, bool vectorized_output) const {
  const Epilogue& epilogue = output.epilogue;
  const bool is_scaled = output.scaled_channels > 0;
  const bool has_bias = epilogue.has(Epilogue::Kind::Bias) && !is_scaled;
  Routine result{
      .plug_in_header = output.layout_header,
      .constants = output.layout_constants,
      .members = fmt::format("{}{}{}  using Layout = kf::{};\n{}", element_member(a.dtype, "ElementA"),
                             element_member(b.dtype, "ElementB"), element_member(output.dtype), output.layout,
                             epilogue.routine_member(output.dtype)),
      .buffers = {"input", b.packed() ? "packed_weight" : "weight",
                  is_scaled  ? "scales"
                  : has_bias ? "bias"
                             : "",
                  output.has_residual() ? "residual" : "", "output"},
      .tile_order = Routine::TileOrder::OfBlocks};
  result.add({{"kM", m},
              {"kN", n},
              {"kK", k},
              {"kOutPitch", output.pitch},
              {"kResidualPitch", output.residual_pitch},
              {"kBIsNMajor", flag(b.n_major)},
              {"kTilesFitN", flag(n % tile_n == 0)},
              {"kOutVector", vectorized_output ? output.vector : 1},
              {"kEarlyBias", flag(has_bias && epilogue.starts_with_bias())},
              {"kLateBias", flag(has_bias && !epilogue.starts_with_bias())},
              {"kResidual", flag(output.has_residual())},
              {"kScaled", flag(is_scaled)},
              {"kScaledChannels", output.scaled_channels},
              {"kIntegerSums", flag(accumulator == DType::I32)},
              {"kRowNorm", flag(a.row_norm > 0)}});
  result.members +=
      element_member(output.residual_type(), "Residual") + float_member("kRowEpsilon", a.row_norm);
  std::visit([&](const auto& loader) { add_constants(loader, result); }, a.loader);
  return result;
}

}  // namespace kernfit::gemm
