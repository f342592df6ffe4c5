#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "core/interrupts.h"

namespace kernfit {

/// A file that takes its name only once it is whole, so readers see the old one or the new one. A link is
/// followed, and a pipe or a device is written as it is. Members throw EnvironmentError.
class OutputFile {
 public:
  static constexpr std::string_view kStandardOutput = "/dev/stdout";

  explicit OutputFile(std::filesystem::path path);

  void write(std::string_view bytes);
  /// Waits until all that was written is on the disk.
  void sync();
  void finish();

 private:
  void require(bool succeeded) const;

  std::filesystem::path path_;
  /// The temporary file, and the name that it gets. Both are empty for a pipe or a device.
  std::optional<TemporaryPath> draft_;
  std::filesystem::path destination_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace kernfit
