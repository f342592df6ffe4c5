#pragma once

// The tensor-core instructions that routines may use.

#include "kernels/ir/program.h"
#include "kernfit/target.h"

namespace kernfit::gemm {

/// `mma.sync`, which a warp issues, or `wgmma`, which a warpgroup does. Volta's `mma.sync` has fragments of
/// its own.
enum class MmaKind { Sync, Wgmma, Volta };

struct MmaInstruction {
  MmaKind kind = MmaKind::Sync;
  /// For wgmma, N is any multiple of `n` up to 256.
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType input = DType::F16;
  DType accumulator = DType::F32;
  std::int64_t first_arch = 0;
  std::int64_t last_arch = 0;
  /// What a message says that an older or a newer board lacks.
  std::string_view feature;
  /// Empty where the plain architecture has it.
  std::string_view compiler_target;
  std::int64_t first_cuda = 0;
};

bool has_mma(MmaKind kind, DType input, const Target& target);

constexpr bool has_dp4a(const Target& target) { return target.arch >= 61; }
/// Whether convolutions and matmuls of this type have kernels on the board.
bool has_instructions_for(DType dtype, const Target& target);

/// A GTX 10 has HFMA2 too, but at a 64th of FP32's rate.
constexpr bool has_half2(const Target& target) { return target.arch != 61; }
/// Whether HFMA2 has twice FP32's rate, on a board without tensor cores.
bool has_fast_half2(const Target& target);
/// So it is there, and on a GeForce's tensor cores.
bool f16_accumulators_are_faster(const Target& target);

/// Declares that the routine uses the instructions for these types, and gives the newest of them. The
/// accumulator may be wider than `accumulator`. Throws BrokenRule if there is none.
const MmaInstruction& use_mma(MmaKind kind, DType input, DType accumulator, Routine& routine);

/// Tensor-core cycles of an SM for this many multiply-adds in `mma.sync`.
double mma_sync_cycles(DType input, DType accumulator, const Target& target, double multiply_adds);

}  // namespace kernfit::gemm
