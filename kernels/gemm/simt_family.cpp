// Implicit GEMM in FP32 multiply-adds: kernels/gemm/simt_core.cuh and outer_core.cuh.

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "kernels/gemm/gemm.h"

namespace kernfit::conv2d {
namespace {

constexpr std::int64_t kRun = 4;
/// The cycles of OuterCore for each of SimtCore, to which the model's constants were fitted.
constexpr double kOuterCycles = 0.87;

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
  return {{"thread_m", {1, 2, 4, 6, 7, 8, 12}},
          {"thread_n", {4, 8, 12, 16}},
          {"thread_depth", {4, 8, 16, 32}},
          {"threads_m", {4, 8, 16, 32}},
          {"threads_n", {2, 4, 8, 16, 32}},
          {"threads_k", {1, 2, 4, 8, 16}},
          {"split_k", {1, 2, 3, 4, 6, 8, 9, 12, 16, 32}},
          {"stages", {2, 3, 4, 6}},
          {"occupancy", {0, 2, 3, 4}}};
}

std::int64_t weight_vector(const Gemm& gemm) {
  if (gemm.packed) return 16 / gemm.conv.element_bytes();
  return gemm.weights_by_term ? std::min(gemm.weight_vector, kRun) : 1;
}

/// An odd number of 16-byte chunks, so that the copies of eight adjacent terms fall in different banks.
std::int64_t pitch_for(std::int64_t rows) { return rows | kRun; }

/// Staging the input term by term takes four times the copies, which only a large tile's arithmetic repays.
bool takes_outer_products(const Gemm& gemm, const Knobs& knobs) {
  const bool repays = knobs.thread_n * knobs.threads_n >= 64 || gemm.input_vector == 1;
  return repays && gemm.conv.element_bytes() == 4 && knobs.thread_m >= 8 && knobs.thread_n >= 8 &&
         knobs.thread_m * knobs.thread_depth <= 24 * knobs.threads_n;
}

GemmTiling tile_of(const Gemm& gemm, const Knobs& knobs) {
  return {.rows = knobs.thread_m * knobs.threads_m,
          .columns = knobs.thread_n * knobs.threads_n,
          .terms = knobs.thread_depth * knobs.threads_k,
          .part_rows = knobs.thread_m,
          .part_columns = knobs.thread_n,
          .slices = knobs.threads_k,
          .weight_vector = weight_vector(gemm),
          .input_pitch = takes_outer_products(gemm, knobs) ? pitch_for(knobs.thread_m * knobs.threads_m) : 0};
}

bool suits(const Gemm& gemm, const Target& target) {
  return !has_tensor_cores(gemm.conv.math.dtype, target) && !gemm.outclassed;
}

std::optional<KernelCost> cost(const Gemm& gemm, const Target& target, KnobValues values) {
  const Conv2d& conv = gemm.conv;
  const auto knobs = knobs_from<Knobs>(values);
  GemmTiling tiling = tile_of(gemm, knobs);
  const std::int64_t row_bytes = tiling.terms * conv.element_bytes();
  const bool outer = tiling.input_pitch > 0;
  if (knobs.thread_m > 8 && !outer) return std::nullopt;
  // A warp within one slice reads shared memory without conflicts.
  if (tiling.threads() > 512 || knobs.threads_m * knobs.threads_n < 32 || row_bytes < 32 ||
      is_oversized(tiling.rows, knobs.threads_m, conv.pixels()) ||
      is_oversized(tiling.columns, kRun * knobs.threads_n, conv.columns()) ||
      (row_bytes > 32 && tiling.terms >= 2 * conv.terms()) ||
      !tiling.divide_terms(conv, knobs.split_k, knobs.stages)) {
    return std::nullopt;
  }
  std::optional<KernelCost> cost = gemm_cost(gemm, target, tiling);
  if (!cost) return cost;

  const auto warp_terms = static_cast<double>(tiling.steps * knobs.thread_depth * tiling.threads()) / 32;
  const auto products = static_cast<double>(knobs.thread_m * knobs.thread_n);
  const auto operands = static_cast<double>(knobs.thread_m + knobs.thread_n);
  const double conversions = conv.element_bytes() == 2 ? operands : 0;
  const double wide_warp = knobs.threads_n >= 16 || knobs.threads_n == 2 ? 1.2 : 1;
  cost->registers +=
      knobs.thread_m * knobs.thread_n + (outer ? 2 : kRun) * knobs.thread_m + 2 * knobs.thread_n;
  cost->occupancy = knobs.occupancy;
  cost->math_cycles = warp_terms * (products + conversions) * 32 / static_cast<double>(target.fp32_lanes);
  // Where FP32 takes every issue slot, loads and bookkeeping come on top of it rather than beside it.
  cost->issue_cycles += warp_terms * (products + conversions + operands / kRun) / 4;
  if (outer) {
    cost->math_cycles *= kOuterCycles;
    cost->issue_cycles *= kOuterCycles;
  }
  cost->shared_cycles += warp_terms * operands / 2 * wide_warp;
  return register_cap_is_sensible(*cost, target) ? cost : std::nullopt;
}

Schedule schedule(const Gemm& gemm, KnobValues values) {
  const std::string& m = gemm.row_axis.name;
  const std::string& k = gemm.column_axis.name;
  const std::string& t = gemm.term_axis.name;
  const auto knobs = knobs_from<Knobs>(values);
  GemmTiling tiling = tile_of(gemm, knobs);
  tiling.divide_terms(gemm.conv, knobs.split_k, knobs.stages);
  Schedule schedule = gemm_schedule(gemm, tiling, knobs.occupancy);
  schedule.steps.insert(schedule.steps.end(),
                        {step::Split{m + "_tile", knobs.threads_m, m + "_part", m + "_thread"},
                         step::Split{k + "_tile", kRun * knobs.threads_n, k + "_part", k + "_runs"},
                         step::Split{k + "_runs", kRun, k + "_thread", k + "_run"},
                         // Shared memory serves a 16-byte load in half the cycles when each lane shares its
                         // address with a neighbour. With rows in pairs, that holds for both operands.
                         step::Split{m + "_thread", 2, m + "_pair", m + "_odd"},
                         step::Fuse{{t + "_slice", m + "_pair", k + "_thread", m + "_odd"}, "thread"},
                         step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{k + "_run"}});
  if (tiling.input_pitch > 0) schedule.steps.emplace_back(step::Vectorize{m + "_part"});
  schedule.steps.emplace_back(
      step::Call{"simt_gemm", {t + "_step", t + "_part", m + "_part", k + "_part", k + "_run"}});
  return schedule;
}

Routine fit(const Gemm& gemm, const Stage& stage) {
  const auto [row_tiles, rows, row_threads] =
      levels_of(stage, gemm.row_axis.loops, kAcrossBlocks, kInRoutine, kOnThreads);
  const auto [column_tiles, runs, column_threads, run] =
      levels_of(stage, gemm.column_axis.loops, kAcrossBlocks, kInRoutine, kOnThreads, kInRoutine);
  require(run.extent == kRun, "a run of columns must be 4");

  GemmTiling tiling{.rows = rows.extent * row_threads.extent,
                    .columns = runs.extent * column_threads.extent * kRun,
                    .part_rows = rows.extent,
                    .part_columns = runs.extent * kRun,
                    .weight_vector = weight_vector(gemm)};
  require(!rows.vectorized || (gemm.conv.element_bytes() == 4 && rows.extent % kRun == 0),
          "vectorized rows must be of 4-byte elements, and a multiple of 4");
  if (rows.vectorized) tiling.input_pitch = pitch_for(tiling.rows);
  Routine routine =
      fit_gemm(gemm, stage, {row_tiles, column_tiles, row_threads, column_threads, run.vectorized}, tiling);
  require(tiling.terms / tiling.slices % kRun == 0, "a thread's terms must be a multiple of 4");
  routine.header = rows.vectorized ? "kernels/gemm/outer_core.cuh" : "kernels/gemm/simt_core.cuh";
  routine.type = rows.vectorized ? "kf::OuterGemm" : "kf::SimtGemm";
  const std::array<Packing::Dim, 2> dims = {{{kTermAxis, 1, tiling.terms}, {kColumnAxis, 1, tiling.columns}}};
  feed_weights(gemm, tiling, dims, routine);
  return routine;
}

}  // namespace

Family simt_family(const Gemm& gemm) {
  return family_for(gemm, "simt", "simt_gemm", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::conv2d
