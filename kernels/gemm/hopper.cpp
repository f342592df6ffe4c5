#include "kernels/gemm/hopper.h"

#include <fmt/format.h>

namespace kernfit::gemm {

void use_wgmma(DType input, DType accumulator, std::int64_t n, Routine& routine) {
  const MmaInstruction& mma = use_mma(MmaKind::Wgmma, input, accumulator, routine);
  routine.calls_griddep_wait = true;

  const std::int64_t registers = mma.m * n / routine.lanes;
  const bool is_whole = is_integer(input);
  std::string places = "%0";
  std::string operands;
  for (std::int64_t i = 0; i < registers; ++i) {
    if (i > 0) places += fmt::format("{}%{}", i % 16 == 0 ? ",\"\n        \"" : ",", i);
    operands += fmt::format(",{}\"+{}\"(d[{}])", i % 8 == 0 ? "\n        " : " ", is_whole ? 'r' : 'f', i);
  }
  // The types, and after the operands the signs and the transposes, where the instruction takes those.
  std::pair form = {fmt::format("f32.{0}.{0}", to_string(input)), ", 1, 1, 0, 0"};
  if (input == DType::F8) form = {"f32.e4m3.e4m3", ", 1, 1"};
  if (is_whole) form = {input == DType::U8 ? "s32.s8.u8" : "s32.s8.s8", ""};
  routine.members += fmt::format(
      "  using Sum = {6};\n"
      "  static KF_DEVICE void wgmma(Sum (&d)[{0}], unsigned long long a, unsigned long long b, bool add) "
      "{{\n"
      "    KF_WGMMA({7}, ElementA, d, a, b, add, \"{1} \"\n"
      "        \"{{{2}}}, %{0}, %{3}, p{8}\", \"%{4}\"{5});\n  }}\n",
      registers, fmt::format("m{}n{}k{}.{}", mma.m, n, mma.k, form.first), places, registers + 1,
      registers + 2, operands, is_whole ? "int" : "float", is_whole ? "kf::I8" : "ElementA", form.second);
}

void add_map(TensorMap map, std::string_view name, std::string_view buffer, Routine& routine) {
  map.name = name;
  map.buffer = buffer;
  map.swizzle = map.box.front() * map.element_bytes;
  if (map.steps.empty()) map.steps = {1, 1, 1, 1};
  routine.maps.push_back(std::move(map));
}

void require_warpgroups(const LoopForm& form, std::string_view loop) {
  const Loop& placed = form.require_placed(loop, kOnThreads);
  require(placed.is_leaf() && placed.axis.value_or(LaunchAxis::ThreadX) == LaunchAxis::ThreadX,
          "the warpgroups must be bound to threadIdx.x");
}

}  // namespace kernfit::gemm
