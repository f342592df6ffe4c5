#pragma once

#include "kernels/ir/family.h"
#include "kernels/ops/nms/nms.h"

namespace kernfit::nms {

/// The mask of pairs grows with the square of the boxes, so it is used only up to this size.
constexpr std::int64_t kLargestMaskBytes = std::int64_t{32} << 20;

/// A loop needs one iteration even where there is no box.
inline std::int64_t padded_boxes(const Nms& nms) { return std::max<std::int64_t>(nms.boxes, 1); }

std::int64_t mask_bytes(const Nms& nms);

/// Sort, rank, the optional pairs, and select.
Program stages_of(const Nms& nms);

Routine fit_stage(const Nms& nms, const Stage& stage);

struct Knobs {
  /// The boxes that one block filters and sorts.
  std::int64_t run;
  std::int64_t sort_threads;
  std::int64_t rank_threads;
  std::int64_t select_threads;
  /// For a scan, the boxes of a thread. For a mask, the words of it that a thread computes.
  std::int64_t each;
};

/// For the family `mask`, or else `scan`.
Schedule schedule_of(bool mask, const Knobs& knobs);

/// Its estimates assume that every box passes the filter.
Family family_of(const Nms& nms, bool mask);

}  // namespace kernfit::nms
