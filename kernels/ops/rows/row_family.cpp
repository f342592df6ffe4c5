#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/groups.h"
#include "kernels/ops/rows/rows.h"
#include "kernels/ops/workload_keys.h"

namespace kernfit {
namespace {

constexpr std::int64_t kMostHeldSteps = 32;

std::int64_t widest_run(const Rows& rows) { return rows.inner > 1 ? 1 : widest_vector(rows.dtype, rows.n); }
std::int64_t steps_of(const Rows& rows, const GroupKnobs& knobs) {
  return ceil_div(rows.n, knobs.lanes * knobs.vector);
}
bool is_held(const Rows& rows, const GroupKnobs& knobs) {
  return steps_of(rows, knobs) <= kMostHeldSteps &&
         steps_of(rows, knobs) * knobs.vector * knobs.threads <= 16384 &&
         steps_of(rows, knobs) * knobs.vector <= 64;
}

std::optional<KernelCost> cost(const Rows& rows, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<GroupKnobs>(values);
  if (knobs.vector > widest_run(rows) ||
      !groups_are_sensible(knobs.lanes, knobs.threads, rows.n / knobs.vector, rows.count()))
    return std::nullopt;
  const bool held = is_held(rows, knobs);
  const double steps = real(steps_of(rows, knobs));
  const double each = steps * real(knobs.vector);
  const double threads = real(knobs.threads);
  const double bytes = size_of(rows.dtype);
  // Memory moves in sectors of 32 bytes.
  const double adjacent =
      real(rows.inner > 1 ? std::min(rows.inner, 32 / std::min<std::int64_t>(knobs.lanes, 32))
                          : knobs.lanes * knobs.vector);
  return KernelCost{
      .blocks = ceil_div(rows.count(), knobs.threads / knobs.lanes),
      .threads = knobs.threads,
      .registers = 24 + (held ? static_cast<std::int64_t>(each) : 4 * knobs.vector),
      .issue_cycles = threads / 128 * (100 + 10 * each + 14 * steps),
      .l2_bytes = threads * each * bytes * (held ? 2 : 3) * std::max(1.0, 16 / (adjacent * bytes)),
      .trips = 1.5 + 2 * group_trips(knobs.lanes) + each / 50 + (held ? 0 : steps / 2),
      .footprint_bytes = 2 * bytes * real(rows.count() * rows.n)};
}

Schedule schedule(const Rows& rows, std::string_view routine, KnobValues values) {
  const auto knobs = knobs_from<GroupKnobs>(values);
  return {{step::Fuse{{"m", "inner"}, "row"},
           step::Split{"row", knobs.threads / knobs.lanes, "block", "row_tile"},
           step::Split{"n", knobs.lanes * knobs.vector, "n_step", "n_tile"},
           step::Split{"n_tile", knobs.vector, "n_lane", "n_run"},
           step::Fuse{{"row_tile", "n_lane"}, "thread"}, step::Bind{"block", LaunchAxis::BlockX},
           step::Bind{"thread", LaunchAxis::ThreadX},
           step::Stage{"input", is_held(rows, knobs) ? MemorySpace::Registers : MemorySpace::Global},
           step::Vectorize{"n_run"}, step::Call{std::string(routine), {"n_step", "n_run"}}}};
}

Routine fit(const Rows& rows, Routine routine, const Stage& stage) {
  const LoopForm form(stage, schedule(rows, stage.called, kAnyKnobs), kAcrossBlocks, {"block"});
  const Loop& tile = form.require_placed("row_tile", kOnThreads);
  const Loop& lanes = form.require_placed("n_lane", kOnThreads);
  const Loop& steps = form["n_step"];
  const Loop& run = form["n_run"];
  require(widest_run(rows) % run.extent == 0 && (run.vectorized || run.extent == 1),
          "a run must be vectorized, at most 16 adjacent bytes, and a power of two that divides the row");
  const bool held =
      std::ranges::find(stage.stagings, MemorySpace::Registers, &Staging::space) != stage.stagings.end();
  pipeline_stages_of(stage, "input", held ? MemorySpace::Registers : MemorySpace::Global);
  require(!held || steps.extent <= kMostHeldSteps, "a thread can keep at most 32 runs in registers");
  routine.header = "kernels/ops/rows/rows.cuh";
  routine.sizes = {{"rows", form["row"].size()}};
  routine.constants = {{"kLength", rows.n},      {"kInner", rows.inner}, {"kTileRows", tile.extent},
                       {"kSteps", steps.extent}, {"kRun", run.extent},   {"kHeld", flag(held)}};
  routine.members += element_member(rows.dtype);
  routine.coordinates = form.coordinates();
  routine.tile_order = Routine::TileOrder::OfBlocks;
  declare_groups(stage, tile.extent, lanes.extent, 1, routine);
  return routine;
}

}  // namespace

void validate(const Rows& rows) {
  require_range("m", rows.m, 1, kMostElements);
  require_sizes({{"n", rows.n}, {"inner", rows.inner}});
  require_indexable("input", {rows.m, rows.n, rows.inner});
}

Family row_family(const Rows& rows, std::string_view name, const Routine& routine) {
  return {"rows",
          name,
          group_knobs(),
          suits_any_target,
          std::bind_front(cost, rows),
          std::bind_front(schedule, rows, name),
          std::bind_front(fit, rows, routine)};
}

}  // namespace kernfit
