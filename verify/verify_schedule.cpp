#include "verify/verify_schedule.h"

#include <algorithm>

#include "kernels/verify/verify.h"
#include "measure/compile/compile_pool.h"
#include "measure/compile/cubin.h"
#include "verify/compiler_log.h"

namespace kernfit {

Verification verify_schedule(const Operation& operation, const Schedule& schedule, const Target& target,
                             Compilers& compilers, const std::optional<RangedWorkload>& ranged) {
  Verification verification{.target = target, .kernel = std::string(operation.op())};
  const auto rejected = [&](const auto& outcome) {
    const auto* rejection = std::get_if<Rejection>(&outcome);
    if (rejection != nullptr) verification.findings = rejection->findings;
    return rejection != nullptr;
  };
  const Outcome<Emitted> lowered =
      ranged ? ranged->emit_for_all(schedule, target) : emit_schedule(operation, schedule, target);
  if (rejected(lowered)) {
    verification.unchecked.emplace_back(
        "registers and stack: the schedule was rejected before it was compiled");
    return verification;
  }
  const auto& emitted = std::get<Emitted>(lowered);
  // Of several launches, the table shows the one that takes the most shared memory.
  verification.launch = *std::ranges::max_element(emitted.plan.launches, {}, &Launch::dynamic_shared);

  const Toolchain nvrtc = compilers.nvrtc(target);
  verification.compiled_by(nvrtc.name(), nvrtc.version);
  CompileJob job{.source = emitted.source, .options = generated_code_options(target.arch, emitted.source)};
  job.options.emplace_back("--ptxas-options=-v");
  const Outcome<CompilerOutput> compiled = Compiler(nvrtc, compilers.limit()).compile(job);
  if (rejected(compiled)) return verification;
  const auto& output = std::get<CompilerOutput>(compiled);
  if (!output.compiled) {
    verification.findings = errors_in(output.log, PtxModule(""), "", target);
    return verification;
  }
  const Binary binary{emitted.source, output.cubin, read_cubin(output.cubin).kernels};
  const KernelResources& kernel =
      *std::ranges::find(binary.kernels, verification.launch.kernel, &KernelResources::name);
  verification.resources = kernel;
  verification.spill_bytes = spill_bytes_in(output.log, kernel.name);
  rejected(verify_binary(emitted.plan, binary, target));
  return verification;
}

}  // namespace kernfit
