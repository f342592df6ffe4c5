#pragma once

#include <cstdint>

#include "kernfit/target.h"

namespace kernfit {

/// The registers that the hardware sets aside for a block. They come in eights, and for four warps at a time,
/// so this can be well above registers times threads.
std::int64_t block_registers(std::int64_t registers, std::int64_t threads);

/// The most threads that a block can have at this many registers a thread.
std::int64_t largest_block(const Target& target, std::int64_t registers);

/// The most registers that a thread can have if `blocks` blocks are to share an SM.
std::int64_t register_budget(const Target& target, std::int64_t threads, std::int64_t blocks);

/// How many such blocks an SM holds at once; 0 if not even one fits.
std::int64_t resident_blocks(const Target& target, std::int64_t threads, std::int64_t registers,
                             std::int64_t shared_bytes);

}  // namespace kernfit
