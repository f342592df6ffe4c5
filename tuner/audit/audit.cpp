#include "tuner/audit/audit.h"

#include <deque>

#include "kernels/ops/operation.h"
#include "kernels/verify/launch_limits.h"
#include "kernels/verify/verify.h"
#include "kernfit/errors.h"
#include "measure/compile/compile_pool.h"
#include "verify/compiler_log.h"

namespace kernfit {
namespace {

struct Pending {
  Record record;
  Plan plan;
  Audit audit;
  /// Not valid where the verdict came without compiling.
  CompilePool::Result binary;
  bool is_builtin = false;
};

/// The verifier names a feature that the target lacks, where the compiler would give an obscure error. A
/// schedule that this release cannot read is not held against the stored kernel.
std::vector<Finding> judge_schedule(const StoredKernel& kernel, const Target& target, Pending& pending) {
  try {
    const OperationPtr operation = parse_workload(pending.record.context.workload);
    pending.is_builtin = true;
    const Outcome<Emitted> emitted = emit_schedule(*operation, parse_schedule(kernel.schedule, ""), target);
    const auto* rejection = std::get_if<Rejection>(&emitted);
    if (rejection == nullptr) return {};
    std::vector<Finding> findings = rejection->findings;
    std::erase_if(findings, [](const Finding& finding) {
      return finding.verdict != Verdict::Unsupported && finding.resource != Resource::DeviceMemory;
    });
    return findings;
  } catch (const InputError&) {
    return {};
  }
}

void judge_binary(Pending& pending, const Target& target) {
  Outcome<Binary> binary = pending.binary.get();
  if (auto* built = std::get_if<Binary>(&binary)) {
    Outcome<VerifiedBinary> verified = verify_binary(pending.plan, std::move(*built), target);
    if (auto* rejection = std::get_if<Rejection>(&verified))
      pending.audit.findings = std::move(rejection->findings);
  } else if (const auto& rejection = std::get<Rejection>(binary);
             rejection.verdict() == Verdict::CompileError) {
    pending.audit.findings = errors_in(rejection.findings.front().message, PtxModule(""), "", target);
  } else {
    pending.audit.findings = rejection.findings;
  }
  if (pending.is_builtin) return;
  // The log does not keep the headers and the options of a user kernel.
  pending.audit.exact = false;
  if (pending.audit.findings.empty() || pending.audit.findings.front().verdict != Verdict::CompileError)
    return;
  pending.audit.findings.clear();
  pending.audit.unchecked = "its source does not compile without its T1 file; use 'kernfit verify'";
}

}  // namespace

void audit_winners(const TuningLog& log, const RecordFilter& filter, const Target& target,
                   Compilers& compilers, const std::function<void(const Record&, const Audit&)>& report) {
  const Toolchain nvrtc = compilers.nvrtc(target);
  CompilePool pool(nvrtc, target.arch, {.limit = compilers.limit()});
  std::deque<Pending> queue;
  const auto finish_oldest = [&] {
    if (queue.front().binary.valid()) judge_binary(queue.front(), target);
    report(queue.front().record, queue.front().audit);
    queue.pop_front();
  };
  for (const Record& record : log.all_winners(filter)) {
    StoredKernel kernel = log.kernel_of(record);
    Pending& pending = queue.emplace_back(Pending{record, kernel.plan});
    Audit& audit = pending.audit;
    audit.findings = judge_schedule(kernel, target, pending);
    for (const Launch& launch : kernel.plan.launches) {
      check_geometry(launch, target, audit.findings);
      check_shared_memory(0, launch.dynamic_shared, target, audit.findings);
    }
    if (audit.findings.empty()) {
      audit.compiler = nvrtc.name();
      audit.exact = nvrtc.version == target.cuda;
      pending.binary = pool.submit(std::move(kernel.source));
    }
    if (std::ssize(queue) > std::int64_t{4} * available_cores()) finish_oldest();
  }
  while (!queue.empty()) finish_oldest();
}

}  // namespace kernfit
