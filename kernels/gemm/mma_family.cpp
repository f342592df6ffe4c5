// Implicit GEMM on tensor cores: kernels/gemm/mma_core.cuh.

#include "core/arithmetic.h"
#include "kernels/gemm/gemm.h"

namespace kernfit::conv2d {
namespace {

struct Knobs {
  std::int64_t warp_m;
  std::int64_t warp_n;
  /// A warp's share of a tile's terms, in instructions of 32 bytes.
  std::int64_t warp_depth;
  std::int64_t warps_m;
  std::int64_t warps_n;
  std::int64_t warps_k;
  std::int64_t split_k;
  std::int64_t stages;
  std::int64_t occupancy;
};

std::vector<Knob> knobs() {
  return {{"warp_m", {16, 32, 48, 64}},
          {"warp_n", {16, 32, 48, 64}},
          {"warp_depth", {1, 2, 4, 8}},
          {"warps_m", {1, 2, 4, 8}},
          {"warps_n", {1, 2, 3, 4}},
          {"warps_k", {1, 2, 4, 8, 16}},
          {"split_k", {1, 2, 3, 4, 6, 8, 9, 12, 16, 32}},
          {"stages", {2, 3, 4, 5, 6, 8, 9}},
          {"occupancy", {0, 2, 3, 4}}};
}

std::int64_t instruction_terms(const Conv2d& conv) { return 32 / conv.element_bytes(); }

/// Gathered weights whose columns are adjacent arrive in pairs, and are transposed as they leave shared
/// memory.
bool transposes_weights(const Gemm& gemm) {
  return !gemm.packed && gemm.weights_by_term && gemm.weight_vector > 1 && gemm.conv.element_bytes() == 2;
}

std::int64_t weight_vector(const Gemm& gemm) {
  if (gemm.packed) return 16 / gemm.conv.element_bytes();
  if (transposes_weights(gemm)) return 2;
  return gemm.weights_by_term ? 1 : gemm.weight_vector;
}

GemmTiling tile_of(const Gemm& gemm, const Knobs& knobs) {
  return {.rows = knobs.warp_m * knobs.warps_m,
          .columns = knobs.warp_n * knobs.warps_n,
          .terms = knobs.warp_depth * knobs.warps_k * instruction_terms(gemm.conv),
          .part_rows = knobs.warp_m,
          .part_columns = knobs.warp_n,
          .slices = knobs.warps_k,
          .lanes = 32,
          .weight_vector = weight_vector(gemm)};
}

bool suits(const Gemm& gemm, const Target& target) {
  return has_tensor_cores(gemm.conv.math.dtype, target) && !gemm.outclassed;
}

std::optional<KernelCost> cost(const Gemm& gemm, const Target& target, KnobValues values) {
  const Conv2d& conv = gemm.conv;
  const auto knobs = knobs_from<Knobs>(values);
  GemmTiling tiling = tile_of(gemm, knobs);
  if (tiling.threads() > 512 || is_oversized(tiling.rows, 16 * knobs.warps_m, conv.pixels()) ||
      is_oversized(tiling.rows, knobs.warp_m, conv.pixels()) ||
      is_oversized(tiling.columns, 16, conv.columns()) ||
      (tiling.terms > instruction_terms(conv) && tiling.terms >= 2 * conv.terms()) ||
      !tiling.divide_terms(conv, knobs.split_k, knobs.stages)) {
    return std::nullopt;
  }
  std::optional<KernelCost> cost = gemm_cost(gemm, target, tiling);
  if (!cost) return cost;

  const auto instructions = static_cast<double>(tiling.steps * knobs.warp_depth * tiling.threads()) / 32;
  const auto products = static_cast<double>(knobs.warp_m * knobs.warp_n) / 128;
  const auto fragments = static_cast<double>(knobs.warp_m + knobs.warp_n) / 16;
  cost->registers +=
      knobs.warp_m * knobs.warp_n / (conv.math.accumulate_f16 ? 64 : 32) + (knobs.warp_m + knobs.warp_n) / 2;
  cost->occupancy = knobs.occupancy;
  cost->math_cycles = tensor_cycles(
      conv.math, target, static_cast<double>(tiling.rows * tiling.columns * tiling.terms * tiling.steps));
  cost->issue_cycles +=
      instructions * (products + fragments * (conv.math.dtype == DType::Tf32 ? 9 : 1) + 2) / 4;
  cost->shared_cycles += instructions * fragments * 4;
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
                        {step::Split{m + "_tile", knobs.warp_m, m + "_warp", m + "_part"},
                         step::Split{k + "_tile", knobs.warp_n, k + "_warp", k + "_part"},
                         step::Fuse{{t + "_slice", m + "_warp", k + "_warp"}, "warp"},
                         step::Bind{"warp", LaunchAxis::ThreadX}, step::Vectorize{k + "_part"},
                         step::Call{"mma_gemm", {t + "_step", t + "_part", m + "_part", k + "_part"}}});
  return schedule;
}

Routine fit(const Gemm& gemm, const Stage& stage) {
  const Conv2d& conv = gemm.conv;
  require(conv.math.dtype != DType::F32, "tensor cores have no true FP32; use dtype=tf32, or simt_gemm");
  const auto [row_tiles, row_warps, rows] =
      levels_of(stage, gemm.row_axis.loops, kAcrossBlocks, kOnThreads, kInRoutine);
  const auto [column_tiles, column_warps, columns] =
      levels_of(stage, gemm.column_axis.loops, kAcrossBlocks, kOnThreads, kInRoutine);
  require(rows.extent % 16 == 0 && columns.extent % 16 == 0,
          "a warp's rows and columns must be multiples of 16");

  GemmTiling tiling{.rows = row_warps.extent * rows.extent,
                    .columns = column_warps.extent * columns.extent,
                    .part_rows = rows.extent,
                    .part_columns = columns.extent,
                    .lanes = 32,
                    .run = mma_run(conv, columns.extent),
                    .weight_vector = weight_vector(gemm)};
  Routine routine =
      fit_gemm(gemm, stage, {row_tiles, column_tiles, row_warps, column_warps, columns.vectorized}, tiling);
  const std::int64_t depth = instruction_terms(conv);
  require(tiling.terms / tiling.slices % depth == 0, "a warp's terms must be a multiple of 32 bytes");
  routine.header = "kernels/gemm/mma_core.cuh";
  routine.type = "kf::MmaGemm";
  use_warp_mma(conv, columns.extent, transposes_weights(gemm), routine);

  auto dims = mma_weight_dims(conv, kColumnAxis, tiling.columns, columns.extent, {kTermAxis, depth / 2, 2});
  dims.insert(dims.begin(), {kTermAxis, depth, tiling.terms / depth});
  dims.insert(dims.end() - (transposes_weights(gemm) ? 2 : 0), {kTermAxis, 1, depth / 2});
  feed_weights(gemm, tiling, dims, routine);
  return routine;
}

}  // namespace

Family mma_family(const Gemm& gemm) {
  return family_for(gemm, "mma", "mma_gemm", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::conv2d
