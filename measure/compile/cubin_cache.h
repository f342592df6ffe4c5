#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace kernfit {

/// The bytes to which the cubin cache is cut back when a run starts. Throws InputError.
std::uintmax_t cache_limit();

/// Cubins on disk, shared by all runs. It only saves time: a damaged entry is a miss, and a failed write is
/// ignored.
class CubinCache {
 public:
  /// An empty folder turns the cache off.
  explicit CubinCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// kernfit/cubins under XDG_CACHE_HOME or ~/.cache.
  static std::filesystem::path default_folder();

  [[nodiscard]] bool is_on() const { return !folder_.empty(); }
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& cubin) const;

  /// Removes the entries that were used longest ago until the rest take at most `bytes`.
  void shrink_to(std::uintmax_t bytes) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& key) const {
    return folder_ / (key + ".entry");
  }

  std::filesystem::path folder_;
};

/// The cache in its default folder, cut back to its limit. Throws InputError.
CubinCache trimmed_cache();

}  // namespace kernfit
