#include "tuner/tune/bench.h"

#include <fmt/format.h>

#include "core/embedded.h"
#include "core/hash.h"
#include "core/target_catalog.h"
#include "kernels/verify/verify.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

void choose_device(const BenchOptions& options, Bench& bench) {
  try {
    bench.worker = std::make_unique<WorkerClient>(options.worker);
    bench.target = target_of(bench.worker->report());
    bench.reason = "the GPU here is " + bench.target.description;
  } catch (const EnvironmentError& error) {
    if (!options.target) {
      throw EnvironmentError(fmt::format(
          "there is no GPU to measure on: {}\n"
          "The choices are to run on a machine with a GPU, to name a board with --target (such as --target "
          "h100) and "
          "get predicted times, or to measure over --remote, which this version does not have yet.",
          error.what()));
    }
    bench.reason = fmt::format("there is no GPU to measure on: {}", error.what());
  }
  if (bench.worker && (!options.target || describes(*options.target, bench.target))) {
    bench.mode = Mode::Measured;
    // A Jetson's power mode changes its SM count and its clock.
    bench.device = fmt::format("{}, sm_{}, {} SMs, {} MHz", bench.target.description, bench.target.arch,
                               bench.target.sm_count, bench.target.clock_mhz);
  } else if (options.target) {
    bench.worker.reset();
    bench.target = *options.target;
    // A target file may be edited and keep its name.
    bench.device = fmt::format("model of {} {}", bench.target.name,
                               digest({target_file_text(bench.target)}).substr(0, 8));
  }
}

}  // namespace

Context Bench::context_of(const Operation& operation) const {
  return {operation.workload(), operation.core_workload(), target.name, device, toolchain.name(), mode};
}

VerifiedBinary Bench::trust(Plan plan, CompilePool::Result compiled) const {
  const auto fail = [&](const Rejection& rejection) {
    return EnvironmentError(
        fmt::format("{} at {} fails on a known-good kernel: {}; reinstall it, or choose another with --nvrtc",
                    toolchain.name(), toolchain.path, rejection.findings.front().message));
  };
  Outcome<Binary> binary = compiled.get();
  if (const auto* rejection = std::get_if<Rejection>(&binary)) throw fail(*rejection);
  Outcome<VerifiedBinary> verified =
      verify_binary(std::move(plan), std::get<Binary>(std::move(binary)), target);
  if (const auto* rejection = std::get_if<Rejection>(&verified)) throw fail(*rejection);
  return std::get<VerifiedBinary>(std::move(verified));
}

Bench open_bench(const BenchOptions& options) {
  Bench bench;
  choose_device(options, bench);
  const auto driver = bench.worker ? std::optional(bench.worker->report().driver_version) : std::nullopt;
  bench.toolchain = choose_toolchain(find_toolchains(options.toolchains), bench.target, driver);

  // Not from the cache, which would hide a compiler that has broken since.
  CompilePool uncached(bench.toolchain, bench.target.arch, {.processes = 1, .cache = {}});
  const VerifiedBinary harness = bench.trust({}, uncached.submit(amalgamate({"kernels/device/harness.cuh"})));
  if (bench.worker) bench.worker->start(harness.binary());
  bench.pool = std::make_unique<CompilePool>(bench.toolchain, bench.target.arch, options.compiling);
  bench.compilers = options.compiling.processes;
  return bench;
}

}  // namespace kernfit
