#pragma once

// What the families of convolutions share.

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/warp_mma.h"
#include "kernels/ir/family.h"
#include "kernels/ops/conv2d/shape.h"

namespace kernfit::conv2d {

/// The convolution as an implicit GEMM for each group.
gemm::Gemm gemm_of(const Conv2d& conv);

Family stem_family(const Conv2d& conv, gemm::MmaKind kind = gemm::MmaKind::Sync);
Family patch_family(const Conv2d& conv, gemm::MmaKind kind = gemm::MmaKind::Sync);
Family strip_family(const Conv2d& conv);
Family depthwise_family(const Conv2d& conv);
Family half2_direct_family(const Conv2d& conv);
Family wgmma_patch_family(const Conv2d& conv);

/// The sizes of WidePatch in kernels/ops/conv2d/patches.cuh, for a tile of outputs.
struct WidePatch {
  WidePatch(const Conv2d& conv, std::int64_t tile_height, std::int64_t tile_width);

  static bool takes(const Conv2d& conv) {
    return conv.groups == 1 && conv.c * conv.element_bytes() % 16 == 0;
  }

  [[nodiscard]] std::int64_t bytes() const;
  /// Of all taps, for so many output channels.
  [[nodiscard]] std::int64_t weight_bytes(const Conv2d& conv, std::int64_t columns) const;
  /// Those weights as the B fragments of mma.sync.
  [[nodiscard]] Buffer fragments(const Conv2d& conv, std::int64_t columns,
                                 gemm::MmaKind kind = gemm::MmaKind::Sync) const;
  void add_constants(Routine& routine) const;

  std::int64_t pixel_bytes;
  std::int64_t height;
  std::int64_t width;
};

/// The same of StemCore in kernels/ops/conv2d/stem_conv.cuh.
struct StemPatch {
  StemPatch(const Conv2d& conv, std::int64_t tile_height, std::int64_t tile_width);

  static bool takes(const Conv2d& conv) {
    return conv.groups == 1 && conv.c * conv.element_bytes() <= 16 && conv.element_bytes() > 1;
  }

  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::int64_t weight_bytes(const Conv2d& conv, std::int64_t columns) const;
  [[nodiscard]] Buffer fragments(const Conv2d& conv, std::int64_t columns,
                                 gemm::MmaKind kind = gemm::MmaKind::Sync) const;
  void add_constants(Routine& routine) const;

  std::int64_t pixel_bytes;
  /// The MMAs, each 32 bytes of K, that cover one row of the filter.
  std::int64_t row_steps;
  std::int64_t height;
  std::int64_t width;
};

/// The geometry, the epilogue and the five buffers of a routine that is no GEMM, and takes all groups'
/// channels in tiles of `tile_channels`.
Routine direct_routine(const Conv2d& conv, std::int64_t tile_channels, bool vectorized,
                       std::string_view header, std::string_view type);

// 3 by 3 convolutions in fewer multiplications: kernels/ops/conv2d/winograd.cuh. Two optional stages,
// which transform the input and multiply it, come before the operator's own, which then only transforms the
// output.

/// A direct convolution's multiplications over those of the largest tile.
constexpr double kMostWinogradSaving = 9.0 * 5 * 5 / (7 * 7);

Family winograd_family(const Conv2d& conv);

/// Adds nothing for a convolution of another kind.
void add_winograd_stages(const Conv2d& conv, Program& program);

/// Whether the family must fit the stage, whichever routine that calls.
bool is_winograd_stage(const Stage& stage);

Routine fit_winograd_stage(const Conv2d& conv, const Stage& stage);

}  // namespace kernfit::conv2d
