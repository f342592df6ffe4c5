#pragma once

#include <filesystem>

#include "core/files.h"
#include "core/json.h"
#include "measure/compile/toolchain.h"

namespace kernfit::test {

/// A program that was built beside the tests.
std::string built_program(const std::string& name);

ToolchainSearch toolchain_search();

/// A file of the data that lies beside a checkout, or in KERNFIT_SHARED. Empty if it is absent.
std::string shared_file(const std::string& relative);

#define REQUIRE_SHARED(path) \
  if ((path).empty()) GTEST_SKIP() << "the shared data folder is absent"

struct Finished {
  int status = 0;
  std::string out;
  std::string err;

  [[nodiscard]] Json json() const { return parse_json(out); }
};

/// A scratch folder in which to run kernfit as a user would, with a cubin cache of its own and no real GPU.
class Workspace {
 public:
  /// Runs measure on the simulated GPU of test_worker.cpp, with these faults.
  void simulate_gpu(const std::string& faults = "");
  void set(const std::string& variable, const std::string& value) {
    environment_.push_back(variable + "=" + value);
  }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_.path() / name; }
  /// Gives the file's path.
  std::string write(const std::string& name, std::string_view text) const;

  /// The words as a command that runs in the workspace, with its environment.
  [[nodiscard]] Command command(const Command& words) const;
  Finished run(const Command& arguments) const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> environment_ = {"CUDA_VISIBLE_DEVICES="};
};

}  // namespace kernfit::test
