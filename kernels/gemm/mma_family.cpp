// GEMM on mma.sync: kernels/gemm/mma_core.cuh, also in the form that Volta has.

#include "kernels/gemm/tiled.h"
#include "kernels/gemm/warp_mma.h"

namespace kernfit::gemm {
namespace {

struct Mma : TiledGemm {
  MmaKind kind = MmaKind::Sync;

  [[nodiscard]] const char* routine() const { return kind == MmaKind::Volta ? "volta_gemm" : "mma_gemm"; }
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

/// The K of one set of fragments, which is 32 bytes, and the unit of `warp_depth`.
std::int64_t fragment_k(const Gemm& gemm) { return 32 / size_of(gemm.a.dtype); }

/// An N-major B that is not packed arrives in pairs of columns, and ldmatrix transposes it.
bool transposes_b(const Mma& gemm) {
  return gemm.kind == MmaKind::Sync && !gemm.b.packed() && gemm.b.n_major && gemm.b.vector > 1 &&
         size_of(gemm.b.dtype) == 2;
}

Tiling on_warps(const Mma& gemm, Tiling tiling) {
  tiling.lanes = 32;
  if (gemm.b.packed()) {
    tiling.b_vector = 16 / size_of(gemm.b.dtype);
  } else if (gemm.b.n_major) {
    tiling.b_vector = transposes_b(gemm) ? 2 : 1;
  } else {
    tiling.b_vector = gemm.b.vector;
  }
  return tiling;
}

bool suits(const Mma& gemm, const Target& target) { return has_mma(gemm.kind, gemm.a.dtype, target); }

std::optional<KernelCost> cost(const Mma& gemm, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<TiledKnobs>(values);
  const Tiling tiling = on_warps(gemm, Tiling::of(gemm, knobs, fragment_k(gemm)));
  if (is_oversized(tiling.m, 16 * knobs.parts_m, gemm.m) || is_oversized(tiling.m, knobs.part_m, gemm.m) ||
      is_oversized(tiling.n, 16, gemm.n) || (tiling.k > fragment_k(gemm) && tiling.k >= 2 * gemm.k)) {
    return std::nullopt;
  }
  std::optional<KernelCost> cost = tiled_cost(gemm, target, knobs, tiling);
  if (!cost) return cost;

  // All warps' steps of fragment_k, and the MMAs and the ldmatrix instructions of each.
  const double steps = real(tiling.steps * knobs.part_depth * tiling.threads()) / 32;
  const double mmas = real(knobs.part_m * knobs.part_n) / 128;
  const double fragments = real(knobs.part_m + knobs.part_n) / 16;
  const DType accumulator = gemm.kind == MmaKind::Volta ? DType::F32 : gemm.accumulator;
  cost->registers +=
      knobs.part_m * knobs.part_n * size_of(accumulator) / 128 + (knobs.part_m + knobs.part_n) / 2;
  cost->math_cycles =
      mma_sync_cycles(gemm.a.dtype, accumulator, target, real(tiling.m * tiling.n * tiling.k * tiling.steps));
  const double loads = fragments * (gemm.a.dtype == DType::Tf32 ? 9 : issues_per_fragment(gemm.kind));
  cost->issue_cycles += steps * (mmas * issues_per_mma(gemm.kind) + loads + 2) / 4;
  cost->shared_cycles += steps * fragments * 4;
  return register_cap_is_sensible(*cost, target) ? cost : std::nullopt;
}

Schedule schedule(const Mma& gemm, KnobValues values) {
  const auto& [batch, m, n, k] = gemm.axes;
  const auto knobs = knobs_from<TiledKnobs>(values);
  Schedule schedule = tiled_schedule(gemm, Tiling::of(gemm, knobs, fragment_k(gemm)), knobs.occupancy);
  schedule.add({m.split("tile", knobs.part_m, "warp", "part"), n.split("tile", knobs.part_n, "warp", "part"),
                step::Fuse{{k["slice"], m["warp"], n["warp"]}, "warp"},
                step::Bind{"warp", LaunchAxis::ThreadX}, step::Vectorize{n["part"]},
                step::Call{gemm.routine(), {k["step"], k["part"], m["part"], n["part"]}}});
  return schedule;
}

Routine fit(const Mma& gemm, const Stage& stage) {
  const LoopForm form = tiled_form(gemm, stage, schedule(gemm, kAnyKnobs), "warp");
  Tiling tiling = on_warps(gemm, read_tiling(gemm, stage, form, "warp"));
  tiling.run = mma_run(gemm.output.dtype, tiling.part_n, gemm.kind);
  Routine routine = fit_tiled(gemm, stage, form, tiling, form[gemm.axes.n["part"]].vectorized);
  use_warp_mma(gemm.a.dtype, gemm.accumulator, tiling.part_m, tiling.part_n, routine, gemm.kind);
  const std::int64_t depth = fragment_k(gemm);
  require(tiling.k / tiling.slices % depth == 0, "a warp's K must be a multiple of 32 bytes");
  routine.header = "kernels/gemm/mma_core.cuh";
  routine.type = "kf::MmaGemm";
  routine.add({{"kRun", tiling.run}, {"kTransposeB", flag(transposes_b(gemm))}});

  auto dims = b_fragment_dims(kAxisN, tiling.n, tiling.run, {kAxisK, depth / 2, 2}, gemm.kind);
  dims.insert(dims.begin(), {kAxisK, depth, tiling.k / depth});
  dims.insert(dims.end() - (transposes_b(gemm) ? 2 : 0), {kAxisK, 1, depth / 2});
  add_b_loader(gemm, tiling, dims, routine);
  return routine;
}

}  // namespace

Family mma_family(const Gemm& gemm, SplitK split_k) {
  return with_split_k(
      family_for(Mma{{gemm, split_k}}, "mma", "mma_gemm", knobs(), suits, cost, schedule, fit), split_k,
      "mma_cluster");
}

Family volta_family(const Gemm& gemm) {
  return family_for(Mma{{gemm}, MmaKind::Volta}, "volta", "volta_gemm", knobs(), suits, cost, schedule, fit);
}

}  // namespace kernfit::gemm
