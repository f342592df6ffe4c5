#pragma once

#include "measure/boards/board_pool.h"
#include "measure/compile/compile_pool.h"

namespace kernfit {

/// Compiles with the boards' own NVRTC, which `toolchain` names. The board then loads each cubin, and the
/// binary's resources are the loaded functions', so that the verifier judges what will really run.
Outcome<Binary> compile_on_board(BoardPool& boards, const CompileJob& job, const Toolchain& toolchain,
                                 const CompilePool::Options& options, const std::stop_token& stop = {});

}  // namespace kernfit
