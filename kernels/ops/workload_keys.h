#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

/// The `key=value,...` part of a workload. Every fault is an InputError that names its key.
class WorkloadKeys {
 public:
  WorkloadKeys(std::string_view text, const std::vector<std::string>& known);

  /// In lower case.
  [[nodiscard]] std::string text(const std::string& key, std::string_view fallback) const;
  /// A key with no fallback is required.
  [[nodiscard]] std::int64_t integer(const std::string& key, std::optional<std::int64_t> fallback = {}) const;
  /// `2` or `2x1`, repeated to `count` values. The number given must divide `count`.
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& key, std::int64_t fallback,
                                                   std::size_t count) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace kernfit
