#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/interrupts.h"

namespace kernfit {

/// The limit on hand-written files: schedules, targets and workload lists.
constexpr std::uintmax_t kMaxTextFileBytes = std::uintmax_t{4} << 20;

/// Throws InputError if the file is missing, unreadable or larger than `limit`.
std::string read_file(const std::filesystem::path& path, std::uintmax_t limit);

/// The text in UTF-8 with `\n` line ends, whichever Unicode encoding and line ends it was saved with.
std::string plain_text(std::string_view bytes);

std::string read_text_file(const std::filesystem::path& path, std::uintmax_t limit = kMaxTextFileBytes);

/// Streams a file of any size, decoded as by plain_text, to `visit` until that returns false. Throws
/// InputError, without naming the file, if it cannot be read or a line has more than `longest` bytes.
void read_lines(const std::filesystem::path& path, std::size_t longest,
                const std::function<bool(std::string_view line)>& visit);

bool file_starts_with(const std::filesystem::path& path, std::string_view magic);

/// Readers see the old file or the whole new one. Throws EnvironmentError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// A fresh folder that is removed with its owner. Throws EnvironmentError.
class TemporaryFolder {
 public:
  TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return folder_.path(); }

 private:
  TemporaryPath folder_;
};

/// The value of an environment variable; empty where it is unset.
std::string environment(const char* name);

std::filesystem::path this_program();

}  // namespace kernfit
