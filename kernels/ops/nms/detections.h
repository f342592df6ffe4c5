#pragma once

#include "kernels/ops/nms/nms.h"

namespace kernfit::nms {

/// The two inputs, as their buffers hold them.
struct Detections {
  std::vector<float> boxes;
  std::vector<float> scores;
};

/// The most that a worker is sent.
constexpr std::int64_t kMostScores = std::int64_t{1} << 24;

/// Like a detector's: jittered around 60 objects, or with `data` "sparse", small and far apart. With
/// CheckKind::Exact, sizes and scores are coarse, so that ties are common.
Detections draw_detections(const Nms& nms, CheckKind kind, std::uint32_t seed);

/// From a .npy file [batch, boxes, 4 + classes], or without the batch for one image that all repeat. Throws
/// InputError.
Detections read_detections(const Nms& nms, const std::string& path);

/// The inputs in the workload's type, and the outputs that the CPU computes from them.
Check check_on(const Nms& nms, Detections detections);

}  // namespace kernfit::nms
