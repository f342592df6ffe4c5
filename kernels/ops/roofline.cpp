#include <algorithm>

#include "kernels/ops/tunable.h"

namespace kernfit {

double Roofline::peak_flops_per_us(const Target& target) const {
  // Multiply-adds of one SM in one cycle.
  std::int64_t lanes = std::max(2 * target.fp32_lanes, target.tensor_lanes * (accumulate_f16 ? 2 : 1));
  if (dtype == DType::F32) lanes = target.fp32_lanes;
  if (size_of(dtype) == 1) lanes = std::max(4 * target.fp32_lanes, 2 * target.tensor_lanes);
  if (dtype == DType::Tf32) lanes = std::max(target.fp32_lanes, target.tensor_lanes / 2);
  return static_cast<double>(2 * lanes * target.sm_count * target.clock_mhz);
}

double Roofline::bound_us(double flops, std::span<const Buffer> buffers, const Target& target) const {
  constexpr double kLeastLaunchUs = 0.8;
  double bytes = 0;
  for (const Buffer& buffer : buffers) {
    if (buffer.role == BufferRole::Output || (buffer.role == BufferRole::Input && reads_all_inputs))
      bytes += static_cast<double>(buffer.bytes());
  }
  // Trials are timed with a warm L2, but data that overflows it evicts itself before its next use.
  const double dram_bytes = bytes > 1024.0 * static_cast<double>(target.l2_kib) ? bytes : 0;
  return kLeastLaunchUs +
         std::max(flops / peak_flops_per_us(target), dram_bytes / static_cast<double>(target.bandwidth_mb_s));
}

}  // namespace kernfit
