#include "tuner/tune/roofline.h"

#include <algorithm>

#include "core/text.h"
#include "kernels/ops/conv2d/winograd.h"
#include "tuner/tune/own_kernel.h"
#include "tuner/tune/workload_shape.h"

namespace kernfit {
namespace {

constexpr double kLeastLaunchUs = 0.8;

/// Multiply-adds of one SM in one cycle, by the fastest means that the types allow.
std::int64_t peak_lanes(const WorkloadShape& shape, const Target& target) {
  if (shape.at("dtype") == "f32") return target.fp32_lanes;
  if (shape.at("dtype") == "tf32") return std::max(target.fp32_lanes, target.tensor_lanes / 2);
  return std::max(2 * target.fp32_lanes, target.tensor_lanes * (shape.at("accumulate") == "f16" ? 2 : 1));
}

double least_flops(const Operation& operation, const Target& target) {
  const bool has_winograd = std::ranges::count(operation.spaces(target), "winograd", &Space::family) > 0;
  return static_cast<double>(operation.flops()) / (has_winograd ? conv2d::kMostWinogradSaving : 1);
}

/// NMS reads only the boxes that score, and a window may stride over some pixels.
bool reads_all_inputs(const WorkloadShape& shape) {
  if (!shape.at("boxes").empty()) return false;
  if (shape.at("stride").empty()) return true;
  const std::vector<std::string_view> strides = split(shape.at("stride"), 'x');
  const auto covers = [&](std::string_view side, std::string_view stride) {
    return stride == "1" ||
           (shape.at("dilation") == "1" && parse_integer(stride) <= parse_integer(shape.at(side)));
  };
  return covers("r", strides.front()) && covers("s", strides.back());
}

/// Trials are timed with a warm L2, but data that overflows it evicts itself before its next use.
double bytes_from_memory(const Operation& operation, const Target& target) {
  const bool reads_all = reads_all_inputs(WorkloadShape(operation.workload()));
  double bytes = 0;
  for (const Buffer& buffer : operation.program().plan.buffers) {
    if (buffer.role == BufferRole::Output || (buffer.role == BufferRole::Input && reads_all))
      bytes += static_cast<double>(buffer.bytes());
  }
  return bytes > 1024.0 * static_cast<double>(target.l2_kib) ? bytes : 0;
}

}  // namespace

double peak_flops_per_us(const Operation& operation, const Target& target) {
  return static_cast<double>(2 * peak_lanes(WorkloadShape(operation.workload()), target) * target.sm_count *
                             target.clock_mhz);
}

double floor_us(const Operation& operation, const Target& target) {
  if (as_own(operation) != nullptr) return 0;
  return kLeastLaunchUs +
         std::max(least_flops(operation, target) / peak_flops_per_us(operation, target),
                  bytes_from_memory(operation, target) / static_cast<double>(target.bandwidth_mb_s));
}

}  // namespace kernfit
