#include "verify/verification.h"

#include <algorithm>

#include "kernels/verify/verify.h"
#include "kernfit/errors.h"
#include "measure/compile/compile_pool.h"
#include "measure/compile/cubin.h"
#include "verify/compiler_log.h"

namespace kernfit {

void Verification::compiled_by(const std::string& name, std::int64_t version) {
  compiler = name;
  exact = version == target.cuda;
}

Toolchain Compilers::nvrtc(const Target& target) {
  if (!nvrtcs_) nvrtcs_ = find_toolchains(search_);
  return choose_toolchain(*nvrtcs_, target);
}

Toolchain Compilers::ptxas(const Target& target) {
  if (!assemblers_) assemblers_ = find_toolkit_programs("ptxas");
  if (assemblers_->empty()) {
    throw EnvironmentError(
        "this input needs ptxas, and none was found; run scripts/setup, or 'pip install "
        "nvidia-cuda-nvcc-cu12' in the active environment");
  }
  return choose_toolchain(*assemblers_, target);
}

std::optional<Toolchain> Compilers::nvcc(const Target& target) {
  if (!nvccs_) nvccs_ = find_toolkit_programs("nvcc");
  if (nvccs_->empty()) return std::nullopt;
  const bool known =
      std::ranges::any_of(*nvccs_, [&](const Toolchain& nvcc) { return nvcc.supports(target.arch); });
  return known ? choose_toolchain(*nvccs_, target) : nvccs_->front();
}

Verification verify_schedule(const Operation& operation, const Schedule& schedule, const Target& target,
                             Compilers& compilers) {
  Verification verification{.target = target, .kernel = std::string(operation.op())};
  const auto rejected = [&](const auto& outcome) {
    const auto* rejection = std::get_if<Rejection>(&outcome);
    if (rejection != nullptr) verification.findings = rejection->findings;
    return rejection != nullptr;
  };
  const Outcome<Emitted> lowered = emit_schedule(operation, schedule, target);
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
