#pragma once

// What all families on wgmma share.

#include "kernels/ops/family.h"

namespace kernfit {

bool has_wgmma(const Target& target);

/// What a block can have on any board with wgmma, if `blocks` share an SM.
constexpr std::int64_t hopper_shared_bytes(std::int64_t blocks) { return 233472 / blocks - 1024; }

/// Adds a last knob, `sms`, which sets the size of a grid whose blocks take tile after tile. Its only value
/// in a space is the target's.
void add_sms_knob(Family& family);

/// Declares that the routine runs on warpgroups, and gives it the member `multiply` for this many columns.
void use_wgmma(DType dtype, std::int64_t columns, Routine& routine);

/// Adds a map of four axes, whose boxes are swizzled rows of 128 bytes.
void add_map(TensorMap map, std::string_view name, std::string_view buffer, Routine& routine);

/// For routines that tell their warpgroups by the thread's number.
std::int64_t warpgroups_at(const Stage& stage, LoopId loop);

}  // namespace kernfit
