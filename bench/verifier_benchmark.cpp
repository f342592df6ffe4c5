// How many schedules one core lowers and verifies, and how long `kernfit verify` takes on a cubin.

#include <benchmark/benchmark.h>

#include <random>

#include "cli/shared_flags.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "kernels/verify/verify.h"
#include "measure/compile/compile_pool.h"
#include "tuner/tune/candidate.h"

namespace kernfit {
namespace {

/// Points of the first space, drawn evenly. Some overflow the target, as in a real search.
std::vector<Config> some_configs(const Operation& operation, const Target& target) {
  const Space space = operation.spaces(target).front();
  std::mt19937 random(1);
  std::vector<Config> configs;
  std::vector<std::int64_t> values(space.knobs.size());
  while (configs.size() < 256) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = space.knobs[i].values[random() % space.knobs[i].values.size()];
    if (space.estimate(values)) configs.push_back(space.config_of(values));
  }
  return configs;
}

void lower_and_verify(benchmark::State& state, const char* workload) {
  const Target target = find_target("rtx4090");
  const OperationPtr operation = parse_workload(workload);
  const std::vector<Config> configs = some_configs(*operation, target);
  std::size_t next = 0;
  while (state.KeepRunning()) {
    Outcome<Program> program = lower(*operation, operation->schedule(configs[next++ % configs.size()]));
    benchmark::DoNotOptimize(verify_program(std::get<Program>(std::move(program)), target));
  }
  state.SetItemsProcessed(state.iterations());
}

/// The whole process, from its start to its exit.
void verify_a_cubin(benchmark::State& state) {
  const Target target = find_target("rtx4090");
  const std::string kernfit = this_program().replace_filename("kernfit");
  const OperationPtr operation = parse_workload("conv2d:c=512,h=7,k=512,r=3,pad=1,dtype=f16");
  const std::vector<Config> configs = some_configs(*operation, target);
  const auto fits = [&](const Config& config) {
    return make_candidate(*operation, config, target).emitted.index() == 0;
  };
  const auto emitted =
      std::get<Emitted>(make_candidate(*operation, *std::ranges::find_if(configs, fits), target).emitted);
  CompilePool pool(choose_toolchain(find_toolchains({{kernfit, std::string(cli::kCompilerWord)}}), target),
                   target.arch, {});
  const TemporaryFolder folder;
  write_file(folder.path() / "k.cubin", std::get<Binary>(pool.submit(emitted.source).get()).cubin);
  const Command command = {kernfit,   "verify", folder.path() / "k.cubin", "--target", "rtx4090",
                           "--block", "32"};
  while (state.KeepRunning()) {
    if (run_program(command, Patience::lasting(std::chrono::minutes(1))).status != 0)
      state.SkipWithError("verify failed");
  }
}

BENCHMARK_CAPTURE(lower_and_verify, mma, "conv2d:c=512,h=7,k=512,r=3,pad=1,dtype=f16,epilogue=bias+relu");
BENCHMARK_CAPTURE(lower_and_verify, simt, "conv2d:c=512,h=7,k=512,r=3,pad=1,epilogue=bias+relu");
BENCHMARK_CAPTURE(lower_and_verify, depthwise,
                  "conv2d:c=96,h=56,k=96,r=3,pad=1,groups=96,epilogue=bias+relu6");
BENCHMARK(verify_a_cubin)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace kernfit
