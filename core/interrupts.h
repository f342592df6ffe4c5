#pragma once

// What a program does about Ctrl-C, SIGTERM, a hang-up and a closed pipe.

#include <filesystem>
#include <mutex>

namespace kernfit {

enum class OnInterrupt {
  /// Remove the temporary files, and die of the signal.
  Die,
  /// The same, but exit with 130.
  Exit,
  /// Only set was_interrupted(). A second Ctrl-C or SIGTERM then exits.
  Finish,
};

/// For a program's main thread; a library leaves signals alone. A signal that is ignored, as under nohup,
/// stays so.
void set_interrupt_policy(OnInterrupt policy);
bool was_interrupted();

/// While this is held, an interrupt waits up to a few seconds before it ends the program.
[[nodiscard]] std::unique_lock<std::recursive_timed_mutex> delay_interrupts();

/// Removes a file or a folder with its owner, and when an interrupt ends the program.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::filesystem::path path);
  ~TemporaryPath();
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace kernfit
