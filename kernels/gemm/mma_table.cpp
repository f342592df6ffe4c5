#include "kernels/gemm/mma_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/ir/tiling.h"

namespace kernfit::gemm {
namespace {

using enum DType;
using enum MmaKind;

constexpr std::int64_t kAndLater = INT32_MAX;

// For each input type, the narrowest accumulator comes first, and then the newest instruction. The wrappers
// are in kernels/ptx/, and choose among the rows for their types by __CUDA_ARCH__.
constexpr auto kInstructions = std::to_array<MmaInstruction>({
    {Sync, 16, 8, 16, F16, F16, 80, kAndLater, "ldmatrix and mma.sync"},
    {Sync, 16, 8, 8, F16, F16, 75, 79, "ldmatrix and mma.sync"},
    {Sync, 16, 8, 16, F16, F32, 80, kAndLater, "ldmatrix and mma.sync"},
    {Sync, 16, 8, 8, F16, F32, 75, 79, "ldmatrix and mma.sync"},
    {Sync, 16, 8, 16, Bf16, F32, 80, kAndLater, "mma.sync in bf16 and tf32"},
    {Sync, 16, 8, 8, Tf32, F32, 80, kAndLater, "mma.sync in bf16 and tf32"},
    {Sync, 16, 8, 32, I8, I32, 80, kAndLater, "mma.sync in int8"},
    {Sync, 8, 8, 16, I8, I32, 75, 79, "mma.sync in int8"},
    {Sync, 16, 8, 32, F8, F32, 89, kAndLater, "mma.sync in fp8", "", 12040},
    // Later boards take it too, but slowly.
    {Volta, 8, 8, 4, F16, F32, 70, 72, "mma.m8n8k4 on tensor cores", "", 10010},
    // CUDA 12.0 has wgmma, but lacks some of the instructions that go with it.
    {Wgmma, 64, 8, 16, F16, F32, 90, 90, "wgmma", "sm_90a", 12010},
    {Wgmma, 64, 8, 16, Bf16, F32, 90, 90, "wgmma", "sm_90a", 12010},
    {Wgmma, 64, 16, 32, I8, I32, 90, 90, "wgmma", "sm_90a", 12030},
    {Wgmma, 64, 8, 32, F8, F32, 90, 90, "wgmma", "sm_90a", 12010},
});

bool takes(const MmaInstruction& row, MmaKind kind, DType input) {
  return row.kind == kind && row.input == (input == U8 ? I8 : input);
}

}  // namespace

bool has_mma(MmaKind kind, DType input, const Target& target) {
  return target.tensor_lanes > 0 && std::ranges::any_of(kInstructions, [&](const MmaInstruction& row) {
           return takes(row, kind, input) && target.arch >= row.first_arch && target.arch <= row.last_arch &&
                  (target.cuda == 0 || target.cuda >= row.first_cuda);
         });
}

bool has_instructions_for(DType dtype, const Target& target) {
  return size_of(dtype) > 1 || (is_integer(dtype) ? has_dp4a(target) : has_mma(Sync, dtype, target));
}

bool has_fast_half2(const Target& target) {
  // The GTX 16 cards have FP16 units where other Turing cards have tensor cores.
  return target.arch == 53 || target.arch == 60 || target.arch == 62 ||
         (target.arch == 75 && target.tensor_lanes == 0);
}

bool f16_accumulators_are_faster(const Target& target) {
  return has_fast_half2(target) || (has_mma(Sync, F16, target) && target.tensor_lanes < 512);
}

const MmaInstruction& use_mma(MmaKind kind, DType input, DType accumulator, Routine& routine) {
  const MmaInstruction* newest = nullptr;
  for (const MmaInstruction& row : kInstructions) {
    if (!takes(row, kind, input) || size_of(row.accumulator) < size_of(accumulator)) continue;
    if (newest == nullptr) newest = &row;
    if (row.accumulator == newest->accumulator) routine.least_arch = row.first_arch;
  }
  if (newest == nullptr) {
    throw BrokenRule(fmt::format("{} does not take {}; use another dtype, or a routine without tensor cores",
                                 kind == Wgmma ? "wgmma" : "mma.sync", to_string(input)));
  }
  routine.lanes = kind == Wgmma ? 128 : 32;
  routine.last_arch = newest->last_arch;
  routine.feature = newest->feature;
  routine.compiler_target = newest->compiler_target;
  return *newest;
}

double mma_sync_cycles(DType input, DType accumulator, const Target& target, double multiply_adds) {
  // From Hopper on, only wgmma and its successors reach the full rate.
  const double lanes = std::min(static_cast<double>(target.tensor_lanes), 1300.0);
  const bool doubled = accumulator == F16 && f16_accumulators_are_faster(target);
  return multiply_adds * size_of(input) / (doubled ? 4 : 2) / lanes;
}

}  // namespace kernfit::gemm
