#include "kernels/ops/rows/row_family.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/groups.h"
#include "kernels/ops/workload_keys.h"

namespace kernfit {
namespace {

constexpr std::int64_t kMostHeldSteps = 32;

struct Knobs {
  std::int64_t lanes;
  std::int64_t threads;
  std::int64_t vector;
};

std::int64_t widest_run(const Rows& rows) { return rows.inner > 1 ? 1 : widest_vector(rows.dtype, rows.n); }
std::int64_t steps_of(const Rows& rows, const Knobs& knobs) {
  return ceil_div(rows.n, knobs.lanes * knobs.vector);
}
bool is_held(const Rows& rows, const Knobs& knobs) {
  return steps_of(rows, knobs) <= kMostHeldSteps &&
         steps_of(rows, knobs) * knobs.vector * knobs.threads <= 16384 &&
         steps_of(rows, knobs) * knobs.vector <= 64;
}

std::optional<KernelCost> cost(const Rows& rows, const Target& /*target*/, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  if (knobs.vector > widest_run(rows) ||
      !groups_are_sensible(knobs.lanes, knobs.threads, rows.n / knobs.vector, rows.count()))
    return std::nullopt;
  const bool held = is_held(rows, knobs);
  const auto steps = static_cast<double>(steps_of(rows, knobs));
  const double each = steps * static_cast<double>(knobs.vector);
  const auto threads = static_cast<double>(knobs.threads);
  const double bytes = size_of(rows.dtype);
  // Memory moves in sectors of 32 bytes.
  const auto adjacent =
      static_cast<double>(rows.inner > 1 ? std::min(rows.inner, 32 / std::min<std::int64_t>(knobs.lanes, 32))
                                         : knobs.lanes * knobs.vector);
  return KernelCost{
      .blocks = ceil_div(rows.count(), knobs.threads / knobs.lanes),
      .threads = knobs.threads,
      .registers = 24 + (held ? static_cast<std::int64_t>(each) : 4 * knobs.vector),
      .issue_cycles = threads / 128 * (100 + 10 * each + 14 * steps),
      .l2_bytes = threads * each * bytes * (held ? 2 : 3) * std::max(1.0, 16 / (adjacent * bytes)),
      .trips = 1.5 + 2 * group_trips(knobs.lanes) + each / 50 + (held ? 0 : steps / 2),
      .footprint_bytes = 2 * bytes * static_cast<double>(rows.count() * rows.n)};
}

Schedule schedule(const Rows& rows, std::string_view routine, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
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
  const auto [tiles, tile] = levels_of(stage, {"m", "inner"}, kAcrossBlocks, kOnThreads);
  const auto [steps, lanes, run] = levels_of(stage, {"n"}, kInRoutine, kOnThreads, kInRoutine);
  require(widest_run(rows) % run.extent == 0 && (run.vectorized || run.extent == 1),
          "a run must be vectorized, at most 16 adjacent bytes, and a power of two that divides the row");
  const bool held =
      std::ranges::find(stage.stagings, MemorySpace::Registers, &Staging::space) != stage.stagings.end();
  slots_of(stage, "input", held ? MemorySpace::Registers : MemorySpace::Global);
  require(!held || steps.extent <= kMostHeldSteps, "a thread can keep at most 32 runs in registers");
  routine.header = "kernels/ops/rows/rows.cuh";
  routine.constants = {{"kRows", rows.count()},    {"kLength", rows.n},      {"kInner", rows.inner},
                       {"kTileRows", tile.extent}, {"kSteps", steps.extent}, {"kRun", run.extent},
                       {"kHeld", flag(held)}};
  routine.members += element_member(rows.dtype);
  routine.coordinates = {tiles.id};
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
  std::vector<Knob> knobs = group_knobs();
  knobs.push_back({"vector", {1, 2, 4, 8}});
  return {"rows",
          name,
          std::move(knobs),
          suits_any_target,
          std::bind_front(cost, rows),
          std::bind_front(schedule, rows, name),
          std::bind_front(fit, rows, routine)};
}

}  // namespace kernfit
