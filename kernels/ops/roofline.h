#pragma once

#include <span>

#include "core/plan.h"
#include "kernfit/target.h"

namespace kernfit {

/// What an operator's roofline bound depends on, besides its FLOPs and its buffers.
struct Roofline {
  DType dtype = DType::F32;
  bool accumulate_f16 = false;
  /// If not, only the outputs count as traffic.
  bool reads_all_inputs = true;

  /// By the fastest instructions that the types allow.
  [[nodiscard]] double peak_flops_per_us(const Target& target) const;
  /// A launch, and then the arithmetic or the DRAM traffic at the board's peak rate, whichever takes longer.
  [[nodiscard]] double bound_us(double flops, std::span<const Buffer> buffers, const Target& target) const;
};

}  // namespace kernfit
