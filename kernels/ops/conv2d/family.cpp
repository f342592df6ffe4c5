#include "kernels/ops/conv2d/family.h"

#include <array>
#include <numeric>

namespace kernfit::conv2d {
namespace {

using Kind = Epilogue::Kind;

std::int64_t tensor_core_arch(DType dtype) { return dtype == DType::F16 ? 75 : 80; }

constexpr std::int64_t flag(bool value) { return value ? 1 : 0; }

}  // namespace

bool has_tensor_cores(const Conv2d& conv, const Target& target) {
  return conv.dtype != DType::F32 && target.tensor_lanes > 0 && target.arch >= tensor_core_arch(conv.dtype);
}

std::int64_t widest_vector(const Conv2d& conv, std::int64_t channels) {
  return std::gcd(channels, 16 / conv.element_bytes());
}

Routine base_routine(const Conv2d& conv, const OutputTiling& tiling, std::string_view weights) {
  constexpr std::array kElements = {"F32", "Tf32", "F16", "Bf16"};
  const Epilogue& epilogue = conv.epilogue;
  const std::int64_t bottom = (conv.p() - 1) * conv.stride_y + conv.window_height() - conv.pad_top;
  const std::int64_t right = (conv.q() - 1) * conv.stride_x + conv.window_width() - conv.pad_left;
  Routine routine;
  routine.constants = {{"kHeight", conv.h},
                       {"kWidth", conv.w},
                       {"kChannels", conv.c},
                       {"kOutHeight", conv.p()},
                       {"kOutWidth", conv.q()},
                       {"kOutChannels", conv.k},
                       {"kFilterHeight", conv.r},
                       {"kFilterWidth", conv.s},
                       {"kStrideY", conv.stride_y},
                       {"kStrideX", conv.stride_x},
                       {"kDilationY", conv.dilation_y},
                       {"kDilationX", conv.dilation_x},
                       {"kPadTop", conv.pad_top},
                       {"kPadLeft", conv.pad_left},
                       {"kPaddedY", flag(conv.pad_top > 0 || bottom > conv.h)},
                       {"kPaddedX", flag(conv.pad_left > 0 || right > conv.w)},
                       {"kColumns", tiling.columns},
                       {"kColumnsFit", flag(tiling.columns % tiling.tile_columns == 0)},
                       {"kOutVector", tiling.vectorized ? widest_vector(conv, tiling.columns) : 1},
                       {"kEarlyBias", flag(epilogue.starts_with_bias())},
                       {"kLateBias", flag(epilogue.has(Kind::Bias) && !epilogue.starts_with_bias())},
                       {"kResidual", flag(epilogue.has(Kind::Add))}};
  routine.members = std::string("  using Element = kf::") +
                    kElements.at(static_cast<std::size_t>(conv.dtype)) + ";\n" + epilogue.routine_member();
  routine.buffers = {"input", weights, epilogue.has(Kind::Bias) ? "bias" : "",
                     epilogue.has(Kind::Add) ? "residual" : "", "output"};
  return routine;
}

std::int64_t mma_run(const Conv2d& conv, std::int64_t warp_columns) {
  return conv.element_bytes() == 2 && warp_columns % 32 == 0 ? 8 : 4;
}

void use_tensor_cores(const Conv2d& conv, std::int64_t warp_columns, Routine& routine) {
  routine.lanes = 32;
  routine.least_arch = tensor_core_arch(conv.dtype);
  routine.feature = conv.dtype == DType::F16 ? "ldmatrix and mma.sync" : "mma.sync in bf16 and tf32";
  routine.constants.push_back({"kRun", mma_run(conv, warp_columns)});
  routine.constants.push_back({"kSumInHalves", flag(conv.accumulate_f16)});
}

std::vector<Packing::Dim> mma_weight_dims(const Conv2d& conv, std::int64_t axis, std::int64_t tile_columns,
                                          std::int64_t warp_columns, Packing::Dim half) {
  // Lane q of a quad holds columns 2q and 2q + 1 of each 8-column matrix. Giving those, over run / 2
  // matrices, the channels from q * run on makes them adjacent.
  const std::int64_t run = mma_run(conv, warp_columns);
  return {{axis, 4 * run, tile_columns / (4 * run)}, {axis, 2, run / 2}, half, {axis, run, 4}, {axis, 1, 2}};
}

double tensor_cycles(const Conv2d& conv, const Target& target, double multiply_adds) {
  // From Hopper on, only wgmma and its successors reach the full rate.
  const double lanes = std::min(static_cast<double>(target.tensor_lanes), 1300.0);
  const bool doubled = conv.accumulate_f16 && target.tensor_lanes < 512;
  return multiply_adds * static_cast<double>(conv.element_bytes()) / (doubled ? 4 : 2) / lanes;
}

}  // namespace kernfit::conv2d
