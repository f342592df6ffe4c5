#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace kernfit {

/// The limit on hand-written files: schedules, targets and workload lists.
constexpr std::uintmax_t kMaxTextFileBytes = std::uintmax_t{4} << 20;

/// Throws InputError if the file is missing, unreadable or larger than `limit`.
std::string read_file(const std::filesystem::path& path, std::uintmax_t limit);

/// In UTF-8 with `\n` line ends, whatever byte-order mark and line ends it was saved with.
std::string plain_text(std::string_view bytes);

std::string read_text_file(const std::filesystem::path& path, std::uintmax_t limit = kMaxTextFileBytes);

/// Readers see the old file or the whole new one. Throws EnvironmentError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// A fresh folder that is removed with its owner.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The value of an environment variable; empty where it is unset.
std::string environment(const char* name);

std::filesystem::path this_program();

}  // namespace kernfit
