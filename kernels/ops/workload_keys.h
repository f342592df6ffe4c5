#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernfit/dtype.h"

namespace kernfit {

/// The `key=value,...` part of a workload. Every fault is an InputError that names its key.
class WorkloadKeys {
 public:
  WorkloadKeys(std::string_view text, const std::vector<std::string>& known);

  /// In lower case.
  [[nodiscard]] std::string text(const std::string& key, std::string_view fallback) const;
  /// As it was typed, for a path.
  [[nodiscard]] std::string verbatim(const std::string& key, std::string_view fallback) const;
  /// The position of the value among `names`. The first is the default.
  [[nodiscard]] std::size_t choice(const std::string& key, const std::vector<std::string>& names) const;
  /// 0 or 1, also as false or true. The default is 0.
  [[nodiscard]] bool yes(const std::string& key) const;
  /// Of 16 bits or more. The default is f32.
  [[nodiscard]] DType dtype(const std::string& key) const;
  /// Or int8, uint8 or fp8.
  [[nodiscard]] DType any_dtype(const std::string& key, DType fallback = DType::F32) const;
  /// Finite.
  [[nodiscard]] float number(const std::string& key, float fallback) const;
  /// A key with no fallback is required.
  [[nodiscard]] std::int64_t integer(const std::string& key, std::optional<std::int64_t> fallback = {}) const;
  /// `2` or `2x1`, repeated to `count` values. The number given must divide `count`.
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& key, std::int64_t fallback,
                                                   std::size_t count) const;

 private:
  std::map<std::string, std::string> values_;
};

/// As workloads spell it.
std::string_view type_key(DType dtype);

// Kernels index with 32 bits. The smaller limit leaves room for a coordinate plus a tile that overhangs.
constexpr std::int64_t kMostElements = INT32_MAX;
constexpr std::int64_t kLargestSide = std::int64_t{1} << 24;

// These throw InputError.
void require_range(std::string_view key, std::int64_t value, std::int64_t least, std::int64_t most);
/// Each from 1 to kLargestSide.
void require_sizes(std::initializer_list<std::pair<std::string_view, std::int64_t>> keys);
void require_indexable(std::string_view tensor, std::initializer_list<std::int64_t> shape);

}  // namespace kernfit
