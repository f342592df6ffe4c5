// GEMM without tensor cores: kernels/gemm/simt_core.cuh and outer_core.cuh in FP32, half2_core.cuh and
// dp4a_core.cuh.

#include <fmt/format.h>

#include <algorithm>

#include "kernels/gemm/mma_table.h"
#include "kernels/gemm/tiled.h"

namespace kernfit::gemm {
namespace {

constexpr std::int64_t kRun = 4;
/// The products that are added up in f16 before their sum moves to FP32.
constexpr std::int64_t kLongestHalfSum = 128;
/// The cycles of OuterCore for each of SimtCore, to which the model's constants were fitted.
constexpr double kOuterCycles = 0.87;

struct Simt : TiledGemm {
  bool half2 = false;
  bool dp4a = false;

  /// The multiply-adds of one instruction.
  [[nodiscard]] std::int64_t width() const { return dp4a ? 4 : half2 ? 2 : 1; }
  /// The adjacent columns that a thread loads as one.
  [[nodiscard]] std::int64_t run() const { return half2 ? 2 * kRun : kRun; }
  [[nodiscard]] const char* routine() const {
    return dp4a ? "dp4a_gemm" : half2 ? "half2_gemm" : "simt_gemm";
  }
};

std::vector<Knob> knobs(const Simt& gemm) {
  const std::int64_t depth = kRun * gemm.width();
  using Values = std::vector<std::int64_t>;
  return {{"thread_m", {1, 2, 4, 6, 7, 8, 12}},
          {"thread_n", gemm.half2 ? Values{8, 16} : Values{4, 8, 12, 16}},
          {"thread_depth", {depth, 2 * depth, 4 * depth, 8 * depth}},
          {"threads_m", {4, 8, 16, 32}},
          {"threads_n", {2, 4, 8, 16, 32}},
          {"threads_k", {1, 2, 4, 8, 16}},
          {"split_k", {1, 2, 3, 4, 6, 8, 9, 12, 16, 32}},
          {"stages", {2, 3, 4, 6}},
          {"occupancy", {0, 2, 3, 4}}};
}

/// Staging A M-major takes four times the copies, which only a large tile's arithmetic repays.
bool takes_outer_products(const Gemm& gemm, const TiledKnobs& knobs) {
  const bool repays = knobs.part_n * knobs.parts_n >= 64 || gemm.a.vector == 1;
  return repays && size_of(gemm.a.dtype) == 4 && knobs.part_m >= 8 && knobs.part_n >= 8 &&
         knobs.part_m * knobs.part_depth <= 24 * knobs.parts_n;
}

Tiling on_threads(const Simt& gemm, Tiling tiling, bool outer) {
  tiling.run = gemm.run();
  tiling.b_vector = gemm.b.n_major != gemm.dp4a ? std::min(gemm.b.vector, kRun) : 1;
  if (gemm.b.packed()) tiling.b_vector = 16 / size_of(gemm.b.dtype);
  // An odd number of 16-byte chunks, so that the copies of eight adjacent k fall in different banks.
  if (outer) tiling.a_pitch = tiling.m | kRun;
  if (!gemm.half2) return tiling;
  tiling.span = std::max<std::int64_t>(kLongestHalfSum * tiling.slices / tiling.k, 1);
  // Its own boards have no cp.async. A newer GPU that stands in for one keeps their pipeline.
  tiling.async = false;
  return tiling;
}

bool takes_half2(const Gemm& gemm) { return gemm.a.dtype == DType::F16 && gemm.accumulator == DType::F16; }

bool suits(const Simt& gemm, const Target& target) {
  if (gemm.half2) return takes_half2(gemm) && has_half2(target);
  const bool takes = gemm.dp4a ? is_integer(gemm.a.dtype) && has_dp4a(target) : size_of(gemm.a.dtype) > 1;
  return takes && !has_mma(MmaKind::Sync, gemm.a.dtype, target);
}

std::optional<KernelCost> cost(const Simt& gemm, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<TiledKnobs>(values);
  const bool outer = takes_outer_products(gemm, knobs);
  const Tiling tiling = on_threads(gemm, Tiling::of(gemm, knobs, 1), outer);
  const std::int64_t row_bytes = tiling.k * size_of(gemm.a.dtype);
  // A warp within one slice reads shared memory without conflicts.
  if (knobs.parts_m * knobs.parts_n < 32 || (knobs.part_m > 8 && !outer) || row_bytes < 32 ||
      is_oversized(tiling.m, knobs.parts_m, gemm.m) ||
      is_oversized(tiling.n, gemm.run() * knobs.parts_n, gemm.n) ||
      (row_bytes > 32 && tiling.k >= 2 * gemm.k)) {
    return std::nullopt;
  }
  std::optional<KernelCost> cost = tiled_cost(gemm, target, knobs, tiling);
  if (!cost) return cost;

  // All warps' values of k, and the FMAs and the operands of each.
  const double warp_k = real(tiling.steps * knobs.part_depth * tiling.threads()) / 32;
  const double fmas = real(knobs.part_m * knobs.part_n) / real(gemm.width());
  const double operands = real(knobs.part_m + knobs.part_n) / real(gemm.width());
  // A pair of sums in f16 takes five instructions to move to FP32.
  const double conversions = gemm.half2                   ? fmas * 5 / kLongestHalfSum
                             : size_of(gemm.a.dtype) == 2 ? operands
                                                          : 0;
  const double wide_warp = knobs.parts_n >= 16 || knobs.parts_n == 2 ? 1.2 : 1;
  cost->registers += knobs.part_m * knobs.part_n + (outer ? 2 : kRun) * knobs.part_m + 2 * knobs.part_n;
  if (gemm.half2) cost->registers += (knobs.part_m - 2) * knobs.part_n / 2;
  cost->math_cycles = warp_k * (fmas + conversions) * 32 / real(target.fp32_lanes);
  // Where FP32 takes every issue slot, loads and bookkeeping come on top of it rather than beside it.
  cost->issue_cycles += warp_k * (fmas + conversions + operands / kRun) / 4;
  // These boards have no 32-bit multiplier and no cp.async. In sm_53's machine code, a step's addresses and
  // copies take about this many instructions more.
  if (gemm.half2) cost->issue_cycles += real(tiling.steps * tiling.threads()) * 90 / 128;
  if (outer) {
    cost->math_cycles *= kOuterCycles;
    cost->issue_cycles *= kOuterCycles;
  }
  cost->shared_cycles += warp_k * operands / 2 * wide_warp;
  return register_cap_is_sensible(*cost, target) ? cost : std::nullopt;
}

Schedule schedule(const Simt& gemm, KnobValues values) {
  const auto& [batch, m, n, k] = gemm.axes;
  const auto knobs = knobs_from<TiledKnobs>(values);
  Schedule schedule = tiled_schedule(gemm, Tiling::of(gemm, knobs, 1), knobs.occupancy);
  schedule.add({m.split("tile", knobs.parts_m, "part", "thread"),
                n.split("tile", gemm.run() * knobs.parts_n, "part", "runs"),
                n.split("runs", gemm.run(), "thread", "run"),
                // Shared memory serves a 16-byte load in half the cycles when each lane shares its
                // address with a neighbour. With rows in pairs, that holds for both operands.
                m.split("thread", 2, "pair", "odd"),
                step::Fuse{{k["slice"], m["pair"], n["thread"], m["odd"]}, "thread"},
                step::Bind{"thread", LaunchAxis::ThreadX}, step::Vectorize{n["run"]}});
  if (takes_outer_products(gemm, knobs)) schedule.add({step::Vectorize{m["part"]}});
  schedule.add({step::Call{gemm.routine(), {k["step"], k["part"], m["part"], n["part"], n["run"]}}});
  return schedule;
}

Routine fit(const Simt& gemm, const Stage& stage) {
  const LoopForm form = tiled_form(gemm, stage, schedule(gemm, kAnyKnobs), "thread");
  const Loop& run = form[gemm.axes.n["run"]];
  const bool outer = form[gemm.axes.m["part"]].vectorized;
  const Tiling tiling = on_threads(gemm, read_tiling(gemm, stage, form, "thread"), outer);
  require(!gemm.half2 || takes_half2(gemm), "it needs dtype=f16 and accumulate=f16");
  require(run.extent == gemm.run(), gemm.half2 ? "a run of columns must be 8" : "a run of columns must be 4");
  require(!outer || (size_of(gemm.a.dtype) == 4 && tiling.part_m % kRun == 0),
          "vectorized rows must be of 4-byte elements, and a multiple of 4");
  require(gemm.dp4a ? is_integer(gemm.a.dtype) : size_of(gemm.a.dtype) > 1,
          gemm.dp4a ? "it needs dtype=int8 or uint8" : "it does not take 8-bit inputs");
  if (const std::int64_t depth = kRun * gemm.width(); tiling.k / tiling.slices % depth != 0)
    throw BrokenRule(fmt::format("a thread's K must be a multiple of {}", depth));
  Routine routine = fit_tiled(gemm, stage, form, tiling, run.vectorized);
  routine.header = outer ? "kernels/gemm/outer_core.cuh" : "kernels/gemm/simt_core.cuh";
  routine.type = outer ? "kf::OuterGemm" : "kf::SimtGemm";
  if (gemm.half2)
    std::tie(routine.header, routine.type) = std::pair("kernels/gemm/half2_core.cuh", "kf::Half2Gemm");
  std::vector<Packing::Dim> dims = {{kAxisK, 1, tiling.k}, {kAxisN, 1, tiling.n}};
  if (gemm.dp4a) {
    std::tie(routine.header, routine.type) = std::pair("kernels/gemm/dp4a_core.cuh", "kf::Dp4aGemm");
    routine.least_arch = 61;
    routine.feature = "dp4a";
    dims = {{kAxisK, 4, tiling.k / 4}, {kAxisN, 1, tiling.n}, {kAxisK, 1, 4}};
  }
  add_b_loader(gemm, tiling, dims, routine);
  return routine;
}

Family family_of(const Simt& gemm, std::string_view name) {
  return family_for(gemm, name, gemm.routine(), knobs(gemm), suits, cost, schedule, fit);
}

}  // namespace

Family simt_family(const Gemm& gemm, SplitK split_k) {
  return with_split_k(family_of({{gemm, split_k}}, "simt"), split_k, "simt_cluster");
}

Family half2_family(const Gemm& gemm) { return family_of({{gemm}, true}, "half2"); }

Family dp4a_family(const Gemm& gemm) { return family_of({{gemm}, false, true}, "dp4a"); }

}  // namespace kernfit::gemm
