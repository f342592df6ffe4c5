#pragma once

#include <optional>
#include <span>

#include "core/space.h"
#include "kernels/ir/program.h"
#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/cost_model.h"

namespace kernfit::conv2d {

/// One way to compute a convolution: its knobs, the schedule that they give, and the routine that it calls.
struct Family {
  std::string_view name;
  std::string_view routine;
  std::vector<Knob> knobs;
  bool (*suits)(const Conv2d&, const Target&) = nullptr;
  /// Nothing for values that break a rule of the space.
  std::optional<KernelCost> (*cost)(const Conv2d&, const Target&, KnobValues) = nullptr;
  Schedule (*schedule)(const Conv2d&, KnobValues) = nullptr;
  Routine (*fit)(const Conv2d&, const Stage&) = nullptr;
};

Family mma_family();
Family simt_family();
Family stem_family();
Family depthwise_family();

/// Fills the members of `Knobs`, an aggregate of whole numbers in the order of its family's knobs.
template <class Knobs>
Knobs knobs_from(KnobValues values) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return Knobs{values[Index]...};
  }(std::make_index_sequence<sizeof(Knobs) / sizeof(std::int64_t)>());
}

bool has_tensor_cores(const Conv2d& conv, const Target& target);

/// The most elements, up to 16 bytes, that load as one from rows of `channels`.
std::int64_t widest_vector(const Conv2d& conv, std::int64_t channels);

/// Whether `size` covers `extent` with a whole `piece` to spare. A smaller tile does the same work.
constexpr bool is_oversized(std::int64_t size, std::int64_t piece, std::int64_t extent) {
  return size > piece && size - piece >= extent;
}

/// What Output needs to know of a routine's tiling.
struct OutputTiling {
  /// The channels of a group, as the routine sees them.
  std::int64_t columns = 1;
  std::int64_t tile_columns = 1;
  bool vectorized = false;
};

/// The geometry, the epilogue and the five buffers that every conv2d routine starts with.
Routine base_routine(const Conv2d& conv, const OutputTiling& tiling, std::string_view weights);

/// The adjacent channels that a lane holds: 16 bytes of output where the warp's tile is wide enough.
std::int64_t mma_run(const Conv2d& conv, std::int64_t warp_columns);

/// Declares that the routine uses `mma.sync` on a warp's tile of this many columns.
void use_tensor_cores(const Conv2d& conv, std::int64_t warp_columns, Routine& routine);

/// The packing of a tile's columns, along `axis`, into the fragments of WarpMma. `half` moves 16 bytes
/// deeper.
std::vector<Packing::Dim> mma_weight_dims(const Conv2d& conv, std::int64_t axis, std::int64_t tile_columns,
                                          std::int64_t warp_columns, Packing::Dim half);

/// Tensor-core cycles of an SM for this many multiply-adds.
double tensor_cycles(const Conv2d& conv, const Target& target, double multiply_adds);

}  // namespace kernfit::conv2d
