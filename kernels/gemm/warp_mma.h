#pragma once

// The host's side of kernels/gemm/warp_mma.cuh.

#include "kernels/gemm/mma_table.h"
#include "kernels/ir/family.h"

namespace kernfit::gemm {

/// The adjacent columns that a lane holds: 16 bytes of output where the warp's tile is wide enough.
constexpr std::int64_t mma_run(DType output, std::int64_t warp_n) {
  return size_of(output) == 2 && warp_n % 32 == 0 ? 8 : 4;
}

/// Declares that the routine accumulates with `mma.sync`, on a warp's tile of `warp_m` by `warp_n`.
inline const MmaInstruction& use_warp_mma(DType input, DType accumulator, std::int64_t warp_m,
                                          std::int64_t warp_n, Routine& routine) {
  const MmaInstruction& mma = use_mma(MmaKind::Sync, input, accumulator, routine);
  // One ldmatrix loads B for two MMAs.
  require(warp_m % mma.m == 0 && warp_n % (2 * mma.n) == 0, "a warp's M and N must be multiples of 16");
  routine.members += element_member(mma.accumulator, "Accumulator");
  return mma;
}

/// The packing of a tile's N, along `axis`, into the B fragments of WarpMma. `half` moves 16 bytes along K.
inline std::vector<Packing::Dim> b_fragment_dims(std::int64_t axis, std::int64_t tile_n, std::int64_t run,
                                                 Packing::Dim half) {
  // Lane q of a quad holds columns 2q and 2q + 1 of each 8-column matrix. Giving those, over run / 2
  // matrices, the columns from q * run on makes them adjacent.
  return {{axis, 4 * run, tile_n / (4 * run)}, {axis, 2, run / 2}, half, {axis, run, 4}, {axis, 1, 2}};
}

}  // namespace kernfit::gemm
