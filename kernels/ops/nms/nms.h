#pragma once

#include <algorithm>
#include <cfloat>

#include "kernels/ops/operation.h"

namespace kernfit {

/// ONNX's NonMaxSuppression on boxes [batch, boxes, 4] and scores [batch, classes, boxes]. It gives the kept
/// boxes' indices in `selected` [batch, classes, capacity], best first and then -1, and their numbers in
/// `counts`.
struct Nms {
  static constexpr float kNoScoreThreshold = -FLT_MAX;

  std::int64_t batch = 1;
  std::int64_t classes = 1;
  std::int64_t boxes = 0;
  // The values that the three kernel arguments have while tuning.
  std::int64_t max = INT64_MAX;
  float iou = 0;
  float score = kNoScoreThreshold;
  /// A box is its centre and its sides, rather than two opposite corners.
  bool centered = false;
  DType dtype = DType::F32;
  /// What it is tuned on: "clustered", "sparse" or the path of a .npy file.
  std::string data = "clustered";

  /// One for each class of each image.
  [[nodiscard]] std::int64_t lists() const { return batch * classes; }
  [[nodiscard]] std::int64_t capacity() const { return std::max<std::int64_t>(std::min(max, boxes), 1); }
};

// These throw InputError naming the key at fault.
OperationPtr make_nms(Nms nms);
OperationPtr parse_nms(std::string_view text);

}  // namespace kernfit
