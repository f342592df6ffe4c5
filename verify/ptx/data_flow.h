#pragma once

// Which of threadIdx's and blockIdx's axes a kernel's stores depend on.

#include <optional>

#include "verify/ptx/statements.h"

namespace kernfit {

/// A set of axes: bits 0 to 2 are threadIdx's x, y and z, and bits 3 to 5 blockIdx's.
using Axes = unsigned;
constexpr Axes kThreadAxes = 0b000111;
constexpr Axes kBlockAxes = 0b111000;

struct PtxStore {
  int line = 0;
  /// False for a generic address, which may be a thread's or a block's own.
  bool is_global = false;
  /// The axes that the address may depend on.
  Axes address = 0;
  /// The axes along which the value differs, but for chance.
  Axes value = 0;
  /// Whether the value is computed from what was at the address, as by `+=`.
  bool updates = false;
  /// The axes that the conditions around the store may depend on.
  Axes guard = 0;
  /// Of those, the ones that are tested for equality or through data, which may leave one writer.
  Axes selected = 0;
  /// Whether a condition tests a value of the whole launch for equality, as a flag among the arguments is.
  bool optional = false;
};

/// The plain stores of a kernel's own body that may reach global memory. Nothing where its flow is not
/// followed.
std::optional<std::vector<PtxStore>> stores_of(const std::vector<PtxStatement>& code);

}  // namespace kernfit
