#include "core/check.h"

#include <cmath>

namespace kernfit {

float Fill::at(std::int64_t index) const {
  // SplitMix64: any element can be drawn without those before it.
  std::uint64_t bits =
      (static_cast<std::uint64_t>(index) + (std::uint64_t{seed} << 32)) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  const std::uint64_t drawn = (bits >> 32) * (2 * static_cast<std::uint64_t>(magnitude) + 1) >> 32;
  return static_cast<float>(static_cast<float>(static_cast<std::int32_t>(drawn) - magnitude) * scale +
                            offset);
}

bool Tolerance::accepts(double output, double reference) const {
  return std::abs(output - reference) <= absolute + relative * std::abs(reference);
}

}  // namespace kernfit
