#pragma once

#include <map>

#include "core/files.h"
#include "measure/compile/compiler.h"

namespace kernfit {

/// A temporary folder in which links with plain names stand for the user's paths. nvcc hands paths to a
/// shell, and the assembler takes neither a quote nor a byte beyond ASCII in one.
class PlainPaths {
 public:
  /// What the compiler is to call the source, in the folder.
  static constexpr const char* kSource = "kernfit-source.cu";

  explicit PlainPaths(const std::string& source_name) : real_{{kSource, source_name}} {}

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_.path(); }
  /// The name, in the folder, of a link to this folder of headers.
  std::string link_to(const std::string& headers);
  /// Puts the user's paths back into the log and the PTX.
  void restore(Outcome<CompilerOutput>& outcome) const;

 private:
  TemporaryFolder folder_;
  std::map<std::string, std::string> real_;
};

/// Whether NVRTC cannot take the job's paths as they are.
bool needs_plain_paths(const CompileJob& job);

}  // namespace kernfit
