#include "kernels/ops/pool2d/pool_family.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/groups.h"

namespace kernfit {
namespace {

struct Knobs {
  std::int64_t lanes;
  std::int64_t threads;
  std::int64_t vector;
};

std::int64_t outputs_of(const Pool2d& pool) { return pool.n * pool.p() * pool.q() * pool.c; }

std::optional<KernelCost> cost(const Pool2d& pool, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t items = outputs_of(pool) / knobs.vector;
  if (knobs.vector > widest_vector(pool.dtype, pool.c) ||
      !groups_are_sensible(knobs.lanes, knobs.threads, pool.r * pool.s, items))
    return std::nullopt;
  const auto steps = static_cast<double>(ceil_div(pool.r * pool.s, knobs.lanes));
  const auto threads = static_cast<double>(knobs.threads);
  const auto run = static_cast<double>(knobs.vector);
  const double bytes = size_of(pool.dtype);
  const double adjacent = run * bytes * std::max(1.0, 32 / static_cast<double>(knobs.lanes));
  return KernelCost{
      .blocks = ceil_div(items, knobs.threads / knobs.lanes),
      .threads = knobs.threads,
      .registers = 24 + 4 * knobs.vector,
      .issue_cycles = threads / 128 * (50 + steps * (12 + 2 * run) + 30 * run * group_trips(knobs.lanes)),
      .l2_bytes = threads * steps * run * bytes * std::max(0.6, 32 / adjacent),
      .trips = 1.5 + group_trips(knobs.lanes) + steps / 8,
      .footprint_bytes = bytes * static_cast<double>(pool.n * pool.h * pool.w * pool.c + outputs_of(pool))};
}

Schedule schedule(KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  return {{step::Fuse{{"n", "p", "q", "c"}, "element"}, step::Fuse{{"r", "s"}, "tap"},
           step::Split{"element", knobs.threads / knobs.lanes * knobs.vector, "block", "tile"},
           step::Split{"tile", knobs.vector, "item", "run"},
           step::Split{"tap", knobs.lanes, "tap_step", "tap_lane"},
           step::Fuse{{"item", "tap_lane"}, "thread"}, step::Bind{"block", LaunchAxis::BlockX},
           step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{"run"},
           step::Call{"pool_window", {"tap_step", "run"}}}};
}

Routine fit(const Pool2d& pool, const Stage& stage) {
  const auto [tiles, items, run] =
      levels_of(stage, {"n", "p", "q", "c"}, kAcrossBlocks, kOnThreads, kInRoutine);
  const auto [steps, lanes] = levels_of(stage, {"r", "s"}, kInRoutine, kOnThreads);
  require(widest_vector(pool.dtype, pool.c) % run.extent == 0 && (run.vectorized || run.extent == 1),
          "a run must be vectorized, at most 16 bytes, and a power of two that divides the channels");
  Routine routine{.header = "kernels/ops/pool2d/pool.cuh",
                  .type = "kf::Pool",
                  .constants = pool.routine_constants(),
                  .buffers = {"input", "output"},
                  .coordinates = {tiles.id}};
  routine.constants.insert(routine.constants.end(), {{"kPadBottom", pool.pad_bottom},
                                                     {"kPadRight", pool.pad_right},
                                                     {"kChannels", pool.c},
                                                     {"kOutHeight", pool.p()},
                                                     {"kOutWidth", pool.q()},
                                                     {"kAverage", flag(pool.average)},
                                                     {"kCountPad", flag(pool.count_pad)},
                                                     {"kItems", outputs_of(pool) / run.extent},
                                                     {"kTileItems", items.extent},
                                                     {"kSteps", steps.extent},
                                                     {"kRun", run.extent}});
  routine.members = element_member(pool.dtype) +
                    (pool.average ? "  using Combine = kf::Sum;\n" : "  using Combine = kf::Max;\n");
  declare_groups(stage, items.extent, lanes.extent, run.extent + 1, routine);
  return routine;
}

}  // namespace

Family pool_family(const Pool2d& pool) {
  std::vector<Knob> knobs = group_knobs();
  knobs.push_back({"vector", {1, 2, 4, 8}});
  return {"pool",
          "pool_window",
          std::move(knobs),
          suits_any_target,
          std::bind_front(cost, pool),
          schedule,
          std::bind_front(fit, pool)};
}

}  // namespace kernfit
