#pragma once

#include "kernels/ops/workload_keys.h"

namespace kernfit {

/// The elements from one pixel to the next, of tensors that are channel slices of wider buffers. 0 stands for
/// a dense tensor.
struct Pitches {
  /// A slice starts at a multiple of this many bytes, and its pitch is one too.
  static constexpr std::int64_t kAlignment = 16;

  std::int64_t input = 0;
  std::int64_t residual = 0;
  std::int64_t output = 0;
  /// Of a concat.
  std::int64_t second = 0;

  /// `others`, and the keys that `parse` reads.
  static std::vector<std::string> keys(std::vector<std::string> others);
  static Pitches parse(const WorkloadKeys& keys);

  /// With a comma before each key. Empty if all tensors are dense.
  [[nodiscard]] std::string text() const;
  /// Of the buffer of this name.
  [[nodiscard]] std::int64_t of(std::string_view buffer) const;

  auto operator<=>(const Pitches&) const = default;
};

constexpr std::int64_t pitch_or(std::int64_t pitch, std::int64_t channels) {
  return pitch > 0 ? pitch : channels;
}

}  // namespace kernfit
