#pragma once

#include "kernels/ops/nms/nms.h"

namespace kernfit::nms {

/// `scan`, and `mask` where the mask is small enough. Their estimates assume that every box passes the
/// filter.
std::vector<Space> spaces_of(const Nms& nms, const Target& target);

/// Throws InputError for a config of neither space.
Schedule schedule_of(const Config& config);

/// The estimate with the registers that the compiler gave each kernel.
double predict_us(const Nms& nms, const Config& config, const Binary& binary, const Target& target);

}  // namespace kernfit::nms
