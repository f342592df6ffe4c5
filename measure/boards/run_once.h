#pragma once

#include "measure/boards/board_pool.h"

namespace kernfit {

/// Runs a kernel once on whichever board is free, and waits. Gives the named buffers' bytes, end to end.
/// Throws EnvironmentError if no board can run it.
Outcome<std::string> run_once(BoardPool& boards, const VerifiedBinary& kernel, const Check& inputs,
                              const std::vector<std::string>& fetched, Seconds limit);

}  // namespace kernfit
