#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/groups.h"
#include "kernels/ops/pool2d/pool2d.h"

namespace kernfit {
namespace {

std::int64_t outputs_of(const Pool2d& pool) { return pool.n * pool.p() * pool.q() * pool.c; }

std::optional<KernelCost> cost(const Pool2d& pool, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<GroupKnobs>(values);
  const std::int64_t items = outputs_of(pool) / knobs.vector;
  if (knobs.vector > widest_vector(pool.dtype, pool.c) ||
      !groups_are_sensible(knobs.lanes, knobs.threads, pool.r * pool.s, items))
    return std::nullopt;
  const double steps = real(ceil_div(pool.r * pool.s, knobs.lanes));
  const double threads = real(knobs.threads);
  const double run = real(knobs.vector);
  const double bytes = size_of(pool.dtype);
  const double adjacent = run * bytes * std::max(1.0, 32 / real(knobs.lanes));
  return KernelCost{
      .blocks = ceil_div(items, knobs.threads / knobs.lanes),
      .threads = knobs.threads,
      .registers = 24 + 4 * knobs.vector,
      .issue_cycles = threads / 128 * (50 + steps * (12 + 2 * run) + 30 * run * group_trips(knobs.lanes)),
      .l2_bytes = threads * steps * run * bytes * std::max(0.6, 32 / adjacent),
      .trips = 1.5 + group_trips(knobs.lanes) + steps / 8,
      .footprint_bytes = bytes * real(pool.n * pool.h * pool.w * pool.c + outputs_of(pool))};
}

Schedule schedule(KnobValues values) {
  const auto knobs = knobs_from<GroupKnobs>(values);
  return {{step::Fuse{{"n", "p", "q", "c"}, "element"}, step::Fuse{{"r", "s"}, "tap"},
           step::Split{"element", knobs.threads / knobs.lanes * knobs.vector, "block", "tile"},
           step::Split{"tile", knobs.vector, "item", "run"},
           step::Split{"tap", knobs.lanes, "tap_step", "tap_lane"},
           step::Fuse{{"item", "tap_lane"}, "thread"}, step::Bind{"block", LaunchAxis::BlockX},
           step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{"run"},
           step::Call{"pool_window", {"tap_step", "run"}}}};
}

Routine fit(const Pool2d& pool, const Stage& stage) {
  const LoopForm form(stage, schedule(kAnyKnobs), kAcrossBlocks, {"block"});
  const std::int64_t items = form.require_placed("item", kOnThreads).extent;
  const std::int64_t lanes = form.require_placed("tap_lane", kOnThreads).extent;
  const Loop& run = form["run"];
  require(widest_vector(pool.dtype, pool.c) % run.extent == 0 && (run.vectorized || run.extent == 1),
          "a run must be vectorized, at most 16 bytes, and a power of two that divides the channels");
  Routine routine{.header = "kernels/ops/pool2d/pool.cuh",
                  .type = "kf::Pool",
                  .constants = pool_constants(pool),
                  .buffers = {"input", "output"},
                  .coordinates = form.coordinates()};
  routine.sizes = {{"elements", form["element"].size()}};
  routine.add({{"kInPitch", pitch_or(pool.pitches.input, pool.c)},
               {"kOutPitch", pitch_or(pool.pitches.output, pool.c)},
               {"kTileItems", items},
               {"kSteps", form["tap_step"].extent},
               {"kRun", run.extent}});
  routine.members = element_member(pool.dtype) + element_member(pool.output_type(), "Result") +
                    (pool.average ? "  using Combine = kf::Sum;\n" : "  using Combine = kf::Max;\n");
  routine.tile_order = Routine::TileOrder::OfBlocks;
  declare_groups(stage, items, lanes, run.extent + 1, routine);
  return routine;
}

}  // namespace

std::vector<Routine::Constant> pool_constants(const Pool2d& pool) {
  return pool.constants({{"kPadBottom", pool.pad_bottom},
                         {"kPadRight", pool.pad_right},
                         {"kChannels", pool.c},
                         {"kOutHeight", pool.p()},
                         {"kOutWidth", pool.q()},
                         {"kAverage", flag(pool.average)},
                         {"kCountPad", flag(pool.count_pad)}});
}

Family pool_family(const Pool2d& pool) {
  std::vector<Knob> knobs = group_knobs();
  if (size_of(pool.dtype) == 1) knobs.back().values.push_back(16);
  return {"pool",
          "pool_window",
          knobs,
          suits_any_target,
          std::bind_front(cost, pool),
          schedule,
          std::bind_front(fit, pool)};
}

}  // namespace kernfit
