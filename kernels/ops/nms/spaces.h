#pragma once

#include "kernels/ir/family.h"
#include "kernels/ops/nms/nms.h"

namespace kernfit::nms {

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
