#include "measure/compile/cubin_cache.h"

#include <algorithm>
#include <vector>

#include "core/files.h"
#include "core/hash.h"
#include "core/text.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

/// An entry is the cubin's digest, then the cubin.
constexpr std::size_t kDigestLength = 32;
constexpr std::uintmax_t kLargestEntry = std::uintmax_t{256} << 20;

}  // namespace

std::uintmax_t cache_limit() {
  const std::string given = environment("KERNFIT_CACHE_MIB");
  const std::int64_t mib = trim(given).empty() ? 1024 : parse_integer(trim(given)).value_or(-1);
  if (mib < 0 || mib > INT32_MAX)
    throw InputError("KERNFIT_CACHE_MIB takes a whole number of MiB, not '" + printable(given) + "'");
  return static_cast<std::uintmax_t>(mib) << 20;
}

fs::path CubinCache::default_folder() {
  const fs::path xdg = environment("XDG_CACHE_HOME");
  const fs::path home = environment("HOME");
  if (xdg.is_absolute()) return xdg / "kernfit/cubins";
  return home.empty() ? home : home / ".cache/kernfit/cubins";
}

std::optional<std::string> CubinCache::find(const std::string& key) const {
  std::error_code error;
  if (folder_.empty() || !fs::exists(path_of(key), error)) return std::nullopt;
  try {
    const std::string entry = read_file(path_of(key), kLargestEntry);
    std::string cubin = entry.substr(std::min(kDigestLength, entry.size()));
    if (!entry.starts_with(digest({cubin}))) return std::nullopt;
    fs::last_write_time(path_of(key), fs::file_time_type::clock::now(), error);
    return cubin;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void CubinCache::store(const std::string& key, const std::string& cubin) const {
  try {
    if (!folder_.empty()) write_file(path_of(key), digest({cubin}) + cubin);
  } catch (const EnvironmentError&) {  // NOLINT(bugprone-empty-catch): a read-only home must not stop a run
  }
}

void CubinCache::shrink_to(std::uintmax_t bytes) const {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  for (fs::directory_iterator entry(folder_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::uintmax_t size = entry->file_size(error);
    if (!error && entry->path().extension() == ".entry")
      entries.emplace_back(entry->last_write_time(error), size, *entry);
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t kept = 0;
  for (const auto& [used, size, path] : entries) {
    kept += size;
    if (kept > bytes) fs::remove(path, error);
  }
}

CubinCache trimmed_cache() {
  CubinCache cache(CubinCache::default_folder());
  cache.shrink_to(cache_limit());
  return cache;
}

}  // namespace kernfit
