#pragma once

#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {

/// Runs `kernfit verify` as a user would.
class Verify : public testing::Test {
 protected:
  /// `flags` are separated by spaces.
  Finished run(const std::string& file, const std::string& flags) const;
  /// The JSON of the first target, for a source that is saved as k.cu.
  Json result(const std::string& source, const std::string& flags) const;
  /// Each of its findings as "verdict resource subject:line", without the parts that it lacks.
  std::vector<std::string> findings(const std::string& source, const std::string& flags) const;

  /// Compiles with NVRTC and saves the cubin or the PTX, as the name says.
  void compile(const std::string& source, const char* target, const std::string& name) const;

  /// Verifies a source whose lines end in what is to be said of them, as in `// resource_overflow threads` or
  /// `// warning missing_bind`, and expects that and no more. Gives the results.
  Json expect_marked_lines(const std::string& source, const std::string& flags) const;

  /// These run in the workspace, and must succeed.
  void shell(const std::string& command) const;
  void nvcc(const std::string& arguments) const;

  Workspace here;
};

/// A kernel `k` that would use more than 128 registers, with `attributes` before its name.
std::string hungry_kernel(const std::string& attributes);

}  // namespace kernfit::test
