#pragma once

// What the routines share in which a group of threads reduces each item: see kernels/ops/groups.cuh.

#include "kernels/ir/family.h"

namespace kernfit {

struct GroupKnobs {
  /// The threads of a group, and those of a block.
  std::int64_t lanes;
  std::int64_t threads;
  std::int64_t vector;
};

std::vector<Knob> group_knobs();

/// Whether the groups fit the block, with work for each lane and no block that is mostly idle.
bool groups_are_sensible(std::int64_t lanes, std::int64_t threads, std::int64_t pieces, std::int64_t items);

/// The round trips that one reduction over a group costs.
double group_trips(std::int64_t lanes);

/// Throws BrokenRule unless the block is whole warps of whole groups. Each group combines `values` numbers at
/// once.
void declare_groups(const Stage& stage, std::int64_t groups, std::int64_t lanes, std::int64_t values,
                    Routine& routine);

}  // namespace kernfit
