#pragma once

#include "kernels/ops/operation.h"
#include "measure/compile/compile_pool.h"
#include "measure/rpc/worker_client.h"
#include "tuner/log/record.h"
#include "tuner/tune/task_data.h"

namespace kernfit {

struct BenchOptions {
  std::optional<Target> target;
  /// Starts a process that runs serve_worker.
  Command worker;
  ToolchainSearch toolchains;
  CompilePool::Options compiling;
};

/// Where a run's candidates are compiled and timed: the local GPU, or the cost model for a target that is not
/// here.
struct Bench {
  Mode mode = Mode::Predicted;
  Target target;
  std::string device;
  Toolchain toolchain;
  /// Why the run predicts.
  std::string reason;
  std::unique_ptr<CompilePool> pool;
  int compilers = 1;
  /// Null when predicting.
  std::unique_ptr<WorkerClient> worker;

  [[nodiscard]] Context context_of(const Operation& operation) const;

  /// A kernel that is known to be good, such as a reference. If it fails, the set-up is broken:
  /// EnvironmentError.
  [[nodiscard]] VerifiedBinary trust(Plan plan, CompilePool::Result compiled) const;
};

/// Compiles a known-good kernel and, on a GPU, runs it. Throws EnvironmentError, with the remedy, if any step
/// fails.
Bench open_bench(const BenchOptions& options);

}  // namespace kernfit
