#include "tests/support/programs.h"

#include <atomic>

#include "cli/shared_flags.h"

namespace kernfit::test {

std::string built_program(const std::string& name) { return this_program().replace_filename(name); }

ToolchainSearch toolchain_search() { return {{built_program("kernfit"), std::string(cli::kCompilerWord)}}; }

std::string shared_file(const std::string& relative) {
  const std::string named = environment("KERNFIT_SHARED");
  const auto path = std::filesystem::path(named.empty() ? KERNFIT_SOURCE_DIR "/../shared" : named) / relative;
  return std::filesystem::exists(path) ? std::filesystem::absolute(path).string() : "";
}

void Workspace::simulate_gpu(const std::string& faults) {
  set("KERNFIT_WORKER", built_program("kernfit_test_worker"));
  set("KERNFIT_TEST_FAULTS", faults);
}

std::string Workspace::write(const std::string& name, std::string_view text) const {
  write_file(path(name), text);
  return path(name);
}

Command Workspace::command(const Command& words) const {
  Command command = {"env", "-C", folder_.path(), "XDG_CACHE_HOME=" + path("cache"), "TMPDIR=" + path("")};
  command.insert(command.end(), environment_.begin(), environment_.end());
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

Finished Workspace::run(const Command& arguments) const {
  static std::atomic<int> runs;
  const std::string errors = path("stderr" + std::to_string(runs++));
  Command words = {"sh", "-c", R"(exec "$@" 2>"$0")", errors, built_program("kernfit")};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const ProgramResult result = run_program(command(words), Patience::lasting(std::chrono::minutes(5)));
  return {result.status, result.output, read_file(errors, kMaxTextFileBytes)};
}

}  // namespace kernfit::test
