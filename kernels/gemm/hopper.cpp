#include "kernels/gemm/hopper.h"

#include <fmt/format.h>

#include <numeric>

#include "kernels/ir/tiling.h"

namespace kernfit {

bool has_wgmma(const Target& target) {
  // CUDA 12.0 lacks some of the instructions that go with it.
  return target.arch == 90 && (target.cuda == 0 || target.cuda >= 12010);
}

void add_sms_knob(Family& family) {
  constexpr std::int64_t kMostSms = 144;
  family.knobs.push_back({"sms", std::vector<std::int64_t>(kMostSms)});
  std::iota(family.knobs.back().values.begin(), family.knobs.back().values.end(), 1);
  family.narrowed = [all = family.knobs](const Target& target) {
    std::vector<Knob> knobs = all;
    knobs.back().values = {std::min(target.sm_count, all.back().values.back())};
    return knobs;
  };
}

void use_wgmma(DType dtype, std::int64_t columns, Routine& routine) {
  routine.lanes = 128;
  routine.least_arch = routine.last_arch = 90;
  routine.feature = "wgmma";
  routine.awaits = true;

  const std::int64_t sums = columns / 2;
  std::string places = "%0";
  std::string operands;
  for (std::int64_t i = 0; i < sums; ++i) {
    if (i > 0) places += fmt::format("{}%{}", i % 16 == 0 ? ",\"\n        \"" : ",", i);
    operands += fmt::format(",{}\"+f\"(d[{}])", i % 8 == 0 ? "\n        " : " ", i);
  }
  routine.members += fmt::format(
      "  static KF_DEVICE void multiply(float (&d)[{0}], unsigned long long a, unsigned long long b, bool "
      "add) {{\n"
      "    KF_WGMMA_SS(Element, d, a, b, add, \"m64n{1}k16.f32.{2}.{2} \"\n"
      "        \"{{{3}}}, %{0}, %{4}\", \"%{5}\"{6});\n  }}\n",
      sums, columns, to_string(dtype), places, sums + 1, sums + 2, operands);
}

void add_map(TensorMap map, std::string_view name, std::string_view buffer, Routine& routine) {
  map.name = name;
  map.buffer = buffer;
  map.swizzle = 128;
  if (map.steps.empty()) map.steps = {1, 1, 1, 1};
  routine.maps.push_back(std::move(map));
}

std::int64_t warpgroups_at(const Stage& stage, LoopId loop) {
  const Level level = level_at(stage, loop, kOnThreads);
  require(stage.loops[loop].is_leaf() &&
              stage.loops[loop].axis.value_or(LaunchAxis::ThreadX) == LaunchAxis::ThreadX,
          "the warpgroups must be bound to threadIdx.x");
  return level.extent;
}

}  // namespace kernfit
