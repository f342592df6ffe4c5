#include "kernels/ops/conv2d/routine.h"

#include <fmt/format.h>

namespace kernfit::conv2d {

Routine base_routine(const Conv2d& conv, const OutputTiling& tiling, std::string_view weights) {
  using Kind = Epilogue::Kind;
  const Epilogue& epilogue = conv.math.epilogue;
  const std::int64_t bottom = (conv.p() - 1) * conv.stride_y + conv.window_height() - conv.pad_top;
  const std::int64_t right = (conv.q() - 1) * conv.stride_x + conv.window_width() - conv.pad_left;
  Routine routine{.constants = conv.routine_constants()};
  routine.constants.insert(routine.constants.end(),
                           {{"kChannels", conv.c},
                            {"kOutHeight", conv.p()},
                            {"kOutWidth", conv.q()},
                            {"kOutChannels", conv.k},
                            {"kPaddedY", flag(conv.pad_top > 0 || bottom > conv.h)},
                            {"kPaddedX", flag(conv.pad_left > 0 || right > conv.w)},
                            {"kColumns", tiling.columns},
                            {"kColumnsFit", flag(tiling.columns % tiling.tile_columns == 0)},
                            {"kOutVector", tiling.vector},
                            {"kEarlyBias", flag(epilogue.starts_with_bias())},
                            {"kLateBias", flag(epilogue.has(Kind::Bias) && !epilogue.starts_with_bias())},
                            {"kResidual", flag(epilogue.has(Kind::Add))}});
  routine.members = fmt::format("{}  using Layout = kf::{};\n{}", element_member(conv.math.dtype),
                                tiling.layout, epilogue.routine_member());
  routine.buffers = {"input", weights, epilogue.has(Kind::Bias) ? "bias" : "",
                     epilogue.has(Kind::Add) ? "residual" : "", "output"};
  return routine;
}

std::int64_t mma_run(const Conv2d& conv, std::int64_t warp_columns) {
  return conv.element_bytes() == 2 && warp_columns % 32 == 0 ? 8 : 4;
}

void use_warp_mma(const Conv2d& conv, std::int64_t warp_columns, bool transposed_weights, Routine& routine) {
  use_tensor_cores(conv.math.dtype, routine);
  routine.constants.push_back({"kTransposedWeights", flag(transposed_weights)});
  routine.constants.push_back({"kRun", mma_run(conv, warp_columns)});
  routine.constants.push_back({"kSumInHalves", flag(conv.math.accumulate_f16)});
}

std::vector<Packing::Dim> mma_weight_dims(const Conv2d& conv, std::int64_t axis, std::int64_t tile_columns,
                                          std::int64_t warp_columns, Packing::Dim half) {
  // Lane q of a quad holds columns 2q and 2q + 1 of each 8-column matrix. Giving those, over run / 2
  // matrices, the channels from q * run on makes them adjacent.
  const std::int64_t run = mma_run(conv, warp_columns);
  return {{axis, 4 * run, tile_columns / (4 * run)}, {axis, 2, run / 2}, half, {axis, run, 4}, {axis, 1, 2}};
}

}  // namespace kernfit::conv2d
