#pragma once

#include "kernels/ir/expr_code.h"
#include "kernels/ir/program.h"
#include "kernfit/target.h"

namespace kernfit {

/// A tensor that is a function of each element's row-major position.
struct Mapping {
  std::shared_ptr<const expr::Code> code;
  std::vector<std::int64_t> shape;
  /// If not 0, it is stored as a channel slice with this pitch.
  std::int64_t pitch = 0;
  /// Where each run's sizes decide how many of the elements are computed.
  std::optional<Extent> elements;
};

/// A generated kernel's routine, without its buffers and coordinates.
struct Generated {
  Routine routine;
  std::int64_t blocks = 1;
  std::int64_t threads = 256;
  /// Where a run needs only some of the blocks.
  std::optional<Extent> run_time_blocks;
};

/// kernels/ops/map/tiled_map.cuh, with the tile that takes the fewest loads and stores, of those that leave
/// the target enough threads.
Generated tiled_map(const Mapping& mapping, const Target& target);

}  // namespace kernfit
