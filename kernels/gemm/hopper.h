#pragma once

// What all families on wgmma share.

#include "kernels/gemm/mma_table.h"
#include "kernels/ir/family.h"

namespace kernfit::gemm {

/// What a block can have on any board with wgmma, if `blocks` share an SM.
constexpr std::int64_t hopper_shared_bytes(std::int64_t blocks) { return 233472 / blocks - 1024; }

/// Declares that the routine runs on warpgroups, and gives it the member `wgmma` for an N of `n`. The left
/// operand of an integer product is signed.
void use_wgmma(DType input, DType accumulator, std::int64_t n, Routine& routine);

/// Adds a tensor map of four axes, whose boxes are swizzled rows of 64 or 128 bytes.
void add_map(TensorMap map, std::string_view name, std::string_view buffer, Routine& routine);

/// For routines that derive their warpgroup from the thread's number.
void require_warpgroups(const LoopForm& form, std::string_view loop);

}  // namespace kernfit::gemm
