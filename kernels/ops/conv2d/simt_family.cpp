// Implicit GEMM in FP32 multiply-adds: kernels/device/simt_core.cuh.

#include <array>

#include "core/arithmetic.h"
#include "kernels/ops/conv2d/gemm.h"

namespace kernfit::conv2d {
namespace {

constexpr std::int64_t kRun = 4;

struct Knobs {
  std::int64_t thread_m;
  std::int64_t thread_n;
  /// A thread's share of a tile's terms.
  std::int64_t thread_depth;
  std::int64_t threads_m;
  std::int64_t threads_n;
  std::int64_t threads_k;
  std::int64_t split_k;
  std::int64_t stages;
  std::int64_t occupancy;
};

std::vector<Knob> knobs() {
  return {{"thread_m", {1, 2, 4, 6, 7, 8}},
          {"thread_n", {4, 8, 12, 16}},
          {"thread_depth", {4, 8, 16, 32}},
          {"threads_m", {4, 8, 16, 32}},
          {"threads_n", {2, 4, 8, 16, 32}},
          {"threads_k", {1, 2, 4, 8, 16}},
          {"split_k", {1, 2, 3, 4, 6, 8, 9, 12, 16, 32}},
          {"stages", {2, 3, 4, 6}},
          {"occupancy", {0, 2, 3, 4}}};
}

GemmTiling tile_of(const Knobs& knobs) {
  return {.rows = knobs.thread_m * knobs.threads_m,
          .columns = knobs.thread_n * knobs.threads_n,
          .terms = knobs.thread_depth * knobs.threads_k,
          .part_rows = knobs.thread_m,
          .part_columns = knobs.thread_n,
          .slices = knobs.threads_k};
}

bool suits(const Conv2d& conv, const Target& target) {
  return !has_tensor_cores(conv, target) && (conv.terms() > conv.r * conv.s || conv.columns() >= 8);
}

std::optional<KernelCost> cost(const Conv2d& conv, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  GemmTiling tiling = tile_of(knobs);
  const std::int64_t row_bytes = tiling.terms * conv.element_bytes();
  // A warp within one slice reads shared memory without conflicts.
  if (tiling.threads() > 512 || knobs.threads_m * knobs.threads_n < 32 || row_bytes < 32 ||
      is_oversized(tiling.rows, knobs.threads_m, conv.pixels()) ||
      is_oversized(tiling.columns, kRun * knobs.threads_n, conv.columns()) ||
      (row_bytes > 32 && tiling.terms >= 2 * conv.terms()) ||
      !tiling.divide_terms(conv, knobs.split_k, knobs.stages)) {
    return std::nullopt;
  }
  std::optional<KernelCost> cost = gemm_cost(conv, target, tiling);
  if (!cost) return cost;

  const auto warp_terms = static_cast<double>(tiling.steps * knobs.thread_depth * tiling.threads()) / 32;
  const auto products = static_cast<double>(knobs.thread_m * knobs.thread_n);
  const auto operands = static_cast<double>(knobs.thread_m + knobs.thread_n);
  const double conversions = conv.element_bytes() == 2 ? operands : 0;
  const double wide_warp = knobs.threads_n >= 16 || knobs.threads_n == 2 ? 1.2 : 1;
  cost->registers += knobs.thread_m * knobs.thread_n + kRun * knobs.thread_m + 2 * knobs.thread_n;
  cost->occupancy = knobs.occupancy;
  cost->math_cycles = warp_terms * (products + conversions) * 32 / static_cast<double>(target.fp32_lanes);
  // Where FP32 takes every issue slot, loads and bookkeeping come on top of it rather than beside it.
  cost->issue_cycles += warp_terms * (products + conversions + operands / kRun) / 4;
  cost->shared_cycles += warp_terms * operands / 2 * wide_warp;
  return register_cap_is_sensible(*cost, target) ? cost : std::nullopt;
}

Schedule schedule(const Conv2d& conv, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  GemmTiling tiling = tile_of(knobs);
  tiling.divide_terms(conv, knobs.split_k, knobs.stages);
  Schedule schedule = gemm_schedule(tiling, knobs.occupancy);
  schedule.steps.insert(schedule.steps.end(),
                        {step::Split{"m_tile", knobs.threads_m, "m_part", "m_thread"},
                         step::Split{"k_tile", kRun * knobs.threads_n, "k_part", "k_runs"},
                         step::Split{"k_runs", kRun, "k_thread", "k_run"},
                         // Shared memory serves a 16-byte load in half the cycles when each lane shares its
                         // address with a neighbour. With rows in pairs, that holds for both operands.
                         step::Split{"m_thread", 2, "m_pair", "m_odd"},
                         step::Fuse{{"t_slice", "m_pair", "k_thread", "m_odd"}, "thread"},
                         step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{"k_run"},
                         step::Call{"simt_gemm", {"t_step", "t_part", "m_part", "k_part", "k_run"}}});
  return schedule;
}

Routine fit(const Conv2d& conv, const Stage& stage) {
  const auto [row_tiles, rows, row_threads] =
      levels_of(stage, {"n", "p", "q"}, kAcrossBlocks, kInRoutine, kOnThreads);
  const auto [column_tiles, runs, column_threads, run] =
      levels_of(stage, {"k"}, kAcrossBlocks, kInRoutine, kOnThreads, kInRoutine);
  require(run.extent == kRun, "a run of columns must be 4");

  GemmTiling tiling{.rows = rows.extent * row_threads.extent,
                    .columns = runs.extent * column_threads.extent * kRun,
                    .part_rows = rows.extent,
                    .part_columns = runs.extent * kRun};
  Routine routine =
      fit_gemm(conv, stage, {row_tiles, column_tiles, row_threads, column_threads, run.vectorized}, tiling);
  require(tiling.terms / tiling.slices % kRun == 0, "a thread's terms must be a multiple of 4");
  routine.header = "kernels/device/simt_core.cuh";
  routine.type = "kf::SimtGemm";
  const std::array<Packing::Dim, 2> dims = {
      {{kTermAxis, 1, tiling.splits * tiling.steps * tiling.terms}, {kColumnAxis, 1, tiling.columns}}};
  routine.workspaces.push_back(gemm_weights(conv, tiling, dims));
  return routine;
}

}  // namespace

Family simt_family() { return {"simt", "simt_gemm", knobs(), suits, cost, schedule, fit}; }

}  // namespace kernfit::conv2d
