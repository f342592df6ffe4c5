#include "kernels/ops/groups.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"

namespace kernfit {

std::vector<Knob> group_knobs() {
  return {{"lanes", {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}},
          {"threads", {32, 64, 128, 256, 512, 1024}},
          {"vector", {1, 2, 4, 8}}};
}

bool groups_are_sensible(std::int64_t lanes, std::int64_t threads, std::int64_t pieces, std::int64_t items) {
  return lanes <= threads && lanes < 2 * pieces && (threads == 32 || threads < 2 * lanes * items);
}

double group_trips(std::int64_t lanes) {
  return 0.06 * std::log2(static_cast<double>(lanes)) + (lanes > 32 ? 0.2 : 0);
}

void declare_groups(const Stage& stage, std::int64_t groups, std::int64_t lanes, std::int64_t values,
                    Routine& routine) {
  const std::int64_t threads = saturating_multiply(groups, lanes);
  require(std::has_single_bit(static_cast<std::uint64_t>(lanes)),
          "the threads that share a reduction must be a power of two");
  require_threads(stage, threads);
  routine.constants.push_back({"kLanes", lanes});
  routine.shared = {{"partial results", lanes > 32 ? product({threads / 32, values, 4}) : 0}};
}

}  // namespace kernfit
