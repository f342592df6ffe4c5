#pragma once

#include <functional>
#include <future>
#include <thread>

#include "core/binary.h"
#include "core/blocking_queue.h"
#include "measure/compile/compiler.h"
#include "measure/compile/cubin_cache.h"

namespace kernfit {

/// The cores that this process may use.
int available_cores();

/// What NVRTC is given for kernfit's own sources.
std::vector<std::string> generated_code_options(std::int64_t arch, std::string_view source);

/// Compiles kernfit's own sources for one architecture, in several processes at once. Destroying the pool
/// kills the compiles that are under way and drops those that wait.
class CompilePool {
 public:
  struct Options {
    int processes = available_cores();
    std::chrono::duration<double> limit = std::chrono::seconds(60);
    std::filesystem::path cache = CubinCache::default_folder();
  };

  /// A future that is ready when `done` gets it. It rethrows what Compiler::compile threw.
  using Result = std::future<Outcome<Binary>>;

  /// Turns a source into a binary. Each of the pool's threads has a copy of its own.
  using Build = std::function<Outcome<Binary>(const std::string&, const std::stop_token&)>;

  CompilePool(const Toolchain& toolchain, std::int64_t arch, const Options& options);
  CompilePool(const Build& build, int threads);
  ~CompilePool();
  CompilePool(const CompilePool&) = delete;
  CompilePool& operator=(const CompilePool&) = delete;

  /// Calls `done` on one of the pool's threads.
  void submit(std::string source, std::function<void(Result)> done);
  Result submit(std::string source);

  /// Runs other work on one of the pool's threads.
  void run(std::function<void()> work);

 private:
  using Job = std::function<void(Build&, const std::stop_token&)>;

  BlockingQueue<Job> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace kernfit
