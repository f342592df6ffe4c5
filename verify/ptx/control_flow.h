#pragma once

#include <optional>

#include "verify/ptx/statements.h"

namespace kernfit {

struct ControlFlow {
  /// The basic block of each statement.
  std::vector<std::size_t> block_of;
  /// For each block, the predicated statements that directly decide whether it runs: its control dependences.
  std::vector<std::vector<std::size_t>> deciders;
};

/// Nothing for code with an indirect branch, or with more control dependences than real kernels have.
std::optional<ControlFlow> control_flow_of(const std::vector<PtxStatement>& code);

}  // namespace kernfit
