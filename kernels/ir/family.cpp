#include "kernels/ir/family.h"

#include <fmt/format.h>

#include <numeric>

namespace kernfit {

std::int64_t widest_vector(DType dtype, std::int64_t row_length) {
  return std::gcd(row_length, 16 / size_of(dtype));
}

std::string element_member(DType dtype, std::string_view name) {
  constexpr std::array kElements = {"F32", "Tf32", "F16", "Bf16", "I32", "", "I8", "U8"};
  return fmt::format("  using {} = kf::{};\n", name,
                     dtype == DType::F8 ? "F8" : kElements.at(static_cast<std::size_t>(dtype)));
}

std::string float_member(std::string_view name, float value) {
  return fmt::format("  static constexpr float {} = {:.8e}f;\n", name, value);
}

std::string nested_parameters(std::string_view name, const Routine& routine) {
  std::string text = fmt::format("  struct {} {{\n", name);
  for (const auto& [constant, value] : routine.constants)
    text += fmt::format("  static constexpr int {} = {};\n", constant, value);
  return text + routine.members + "  };\n";
}

}  // namespace kernfit
