#include "kernels/gemm/hopper.h"

#include <fmt/format.h>

namespace kernfit::gemm {

void use_wgmma(DType input, DType accumulator, std::int64_t n, Routine& routine) {
  const MmaInstruction& mma = use_mma(MmaKind::Wgmma, input, accumulator, routine);
  routine.calls_griddep_wait = true;

  const std::int64_t registers = mma.m * n / routine.lanes;
  std::string places = "%0";
  std::string operands;
  for (std::int64_t i = 0; i < registers; ++i) {
    if (i > 0) places += fmt::format("{}%{}", i % 16 == 0 ? ",\"\n        \"" : ",", i);
    operands += fmt::format(",{}\"+f\"(d[{}])", i % 8 == 0 ? "\n        " : " ", i);
  }
  routine.members += fmt::format(
      "  static KF_DEVICE void wgmma(float (&d)[{0}], unsigned long long a, unsigned long long b, bool add) "
      "{{\n"
      "    KF_WGMMA_SS(ElementA, d, a, b, add, \"{1} \"\n"
      "        \"{{{2}}}, %{0}, %{3}\", \"%{4}\"{5});\n  }}\n",
      registers,
      fmt::format("m{0}n{1}k{2}.{3}.{4}.{4}", mma.m, n, mma.k, to_string(mma.accumulator), to_string(input)),
      places, registers + 1, registers + 2, operands);
}

void add_map(TensorMap map, std::string_view name, std::string_view buffer, Routine& routine) {
  map.name = name;
  map.buffer = buffer;
  map.swizzle = 128;
  if (map.steps.empty()) map.steps = {1, 1, 1, 1};
  routine.maps.push_back(std::move(map));
}

void require_warpgroups(const LoopForm& form, std::string_view loop) {
  const Loop& placed = form.require_placed(loop, kOnThreads);
  require(placed.is_leaf() && placed.axis.value_or(LaunchAxis::ThreadX) == LaunchAxis::ThreadX,
          "the warpgroups must be bound to threadIdx.x");
}

}  // namespace kernfit::gemm
