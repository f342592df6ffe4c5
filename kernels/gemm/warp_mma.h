#pragma once

// The host's side of kernels/gemm/warp_mma.cuh, and of volta_mma.cuh.

#include <numeric>

#include "kernels/gemm/mma_table.h"
#include "kernels/ir/family.h"

namespace kernfit::gemm {

/// The adjacent columns that a lane holds: 16 bytes of output where the warp's tile is wide enough.
constexpr std::int64_t mma_run(DType output, std::int64_t warp_n, MmaKind kind = MmaKind::Sync) {
  return kind == MmaKind::Sync
             ? std::gcd<std::int64_t>(16 / size_of(output), std::max<std::int64_t>(warp_n / 16, 1) * 4)
             : 4;
}

/// Declares that the routine accumulates with `mma.sync`, on a warp's tile of `warp_m` by `warp_n`.
inline void use_warp_mma(DType input, DType accumulator, std::int64_t warp_m, std::int64_t warp_n,
                         Routine& routine, MmaKind kind = MmaKind::Sync) {
  const MmaInstruction& mma = use_mma(kind, input, accumulator, routine);
  // One ldmatrix loads B for two MMAs.
  require(warp_m % 16 == 0 && warp_n % 16 == 0, "a warp's M and N must be multiples of 16");
  routine.members += element_member(mma.accumulator, "Accumulator") +
                     "  template <class P, int Rows, int Columns>\n  using Warp = kf::" +
                     (kind == MmaKind::Volta ? "Volta" : "Warp") + "Mma<P, Rows, Columns>;\n";
}

/// The packing of a tile's N, along `axis`, into B fragments for 32 bytes of K. `half` moves 16 bytes along
/// K.
inline std::vector<Packing::Dim> b_fragment_dims(std::int64_t axis, std::int64_t tile_n, std::int64_t run,
                                                 Packing::Dim half, MmaKind kind = MmaKind::Sync) {
  if (kind == MmaKind::Volta) return {half, {axis, 1, tile_n}};
  // Lane q of a quad holds columns 2q and 2q + 1 of each 8-column matrix. Giving those, over run / 2
  // matrices, the columns from q * run on makes them adjacent.
  return {{axis, 4 * run, tile_n / (4 * run)}, {axis, 2, run / 2}, half, {axis, run, 4}, {axis, 1, 2}};
}

/// The instructions that a warp issues for one MMA of 16 by 8 by 32 bytes, and for one fragment of 16 rows.
constexpr double issues_per_mma(MmaKind kind) { return kind == MmaKind::Volta ? 8 : 1; }
constexpr double issues_per_fragment(MmaKind kind) { return kind == MmaKind::Volta ? 2 : 1; }

}  // namespace kernfit::gemm
