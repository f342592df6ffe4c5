#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace kernfit {

/// Seeded input: integers drawn evenly from [-magnitude, magnitude], times a power of two. Every value is
/// exact in the buffer's type, so the host and the board agree on the data without sending it.
struct Fill {
  std::uint32_t seed = 0;
  std::int32_t magnitude = 1;
  float scale = 1;
  /// Added to every element. Users' kernels have one; their data need not be exact.
  double offset = 0;

  /// Gives the same values as the `fill` kernel in measure/device/harness.cuh.
  [[nodiscard]] float at(std::int64_t index) const;
};

/// An output passes where |output - reference| <= absolute + relative * |reference|.
struct Tolerance {
  float absolute = 0;
  float relative = 0;
  /// Times the reference's mean magnitude, this adds to `absolute`, for outputs whose scale is unknown.
  float of_typical = 0;
  /// If above 0, a limit on the sum of all elements' errors too.
  float total = 0;

  [[nodiscard]] bool accepts(double output, double reference) const;
};

enum class CheckKind {
  /// Small integers, whose sums are exact in any order, so that no tolerance hides a missing product.
  Exact,
  /// Every mantissa bit in use, so that lost precision shows.
  Random,
};

/// The data that a candidate is checked on, and how closely it must agree with the reference.
struct Check {
  std::map<std::string, Fill> fills;
  Tolerance tolerance;
  /// By buffer: the bytes of an input that has no fill, or of an output that the host has computed already.
  std::map<std::string, std::string> contents;
  /// By output, for those that do not use `tolerance`.
  std::map<std::string, Tolerance> tolerances;
};

}  // namespace kernfit
