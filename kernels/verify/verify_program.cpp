#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/verify/launch_limits.h"
#include "kernels/verify/verify.h"

namespace kernfit {
namespace {

void check_placement(const Stage& stage, const Launch& launch, std::vector<Finding>& findings) {
  if (!stage.on_device()) {
    findings.push_back(
        {.verdict = Verdict::HostSideAccess,
         .message = fmt::format("stage {} binds no loop, so it runs on the host, yet it touches "
                                "device memory: {}",
                                stage.name, fmt::join(launch.arguments, ", ")),
         .fix = "bind its outer loops to blockIdx and threadIdx",
         .subject = stage.name,
         .line = stage.called_at});
    return;
  }
  for (const Staging& staging : stage.stagings) {
    if (staging.space != MemorySpace::Host) continue;
    findings.push_back(
        {.verdict = Verdict::HostSideAccess,
         .message = fmt::format("stage {} runs on the device, yet its buffer '{}' is in host memory",
                                stage.name, staging.buffer),
         .fix = fmt::format("keep '{}' in device memory", staging.buffer),
         .subject = staging.buffer,
         .line = staging.line});
  }
  for (const LoopId id : stage.order) {
    const Loop& loop = stage.loops[id];
    if (loop.placement != kUnplaced || loop.extent == 1) continue;
    findings.push_back(
        {.verdict = Verdict::MissingBind,
         .message = fmt::format("the parallel loop '{}', of {} iterations, is bound to nothing", loop.name,
                                loop.extent),
         .fix = fmt::format("bind '{}' to a free axis of blockIdx or threadIdx, or hand it to the routine",
                            loop.name),
         .subject = loop.name,
         .line = loop.line});
  }
}

void check_features(const Stage& stage, const Target& target, std::vector<Finding>& findings) {
  const Routine& routine = stage.routine;
  const bool dropped = routine.last_arch > 0 && target.arch > routine.last_arch;
  if (target.arch >= routine.least_arch && !dropped) return;
  findings.push_back(
      {.verdict = Verdict::Unsupported,
       .message = fmt::format("{} needs {}, which {} with sm_{}; {} is sm_{}", stage.called, routine.feature,
                              dropped ? "ended" : "came", dropped ? routine.last_arch : routine.least_arch,
                              target.name, target.arch),
       .fix = "use a schedule made for this target; 'kernfit show' prints one",
       .subject = stage.called,
       .line = stage.called_at});
}

void check_cluster(const Stage& stage, const Target& target, std::vector<Finding>& findings) {
  const std::int64_t blocks = product(stage.cluster());
  if (blocks <= std::max<std::int64_t>(target.cluster_blocks, 1)) return;
  if (target.cluster_blocks > 0) {
    findings.push_back(cluster_overflow(blocks, target, "put fewer blocks in the cluster"));
  } else {
    findings.push_back(
        {.verdict = Verdict::Unsupported,
         .message = fmt::format("clusters came with sm_90; {} is sm_{}", target.name, target.arch),
         .fix = "remove the 'cluster' step"});
  }
  const Loop& loop = *std::ranges::max_element(stage.loops, {}, &Loop::clustered_at);
  findings.back().subject = loop.name;
  findings.back().line = loop.clustered_at;
}

/// Points a finding on a block's or a grid's size at the largest loop that is bound there.
void blame_loop(const Stage& stage, Finding& finding) {
  const unsigned placement = finding.resource == Resource::GridDim ? kOnBlocks : kOnThreads;
  std::int64_t largest = 0;
  for (const Loop& loop : stage.loops) {
    const bool exact = finding.resource == Resource::Threads || loop.extent == finding.used;
    if (!loop.axis || loop.placement != placement || !exact || loop.extent <= largest) continue;
    largest = loop.extent;
    finding.subject = loop.name;
    finding.line = loop.placed_at;
  }
}

void blame_staging(const Stage& stage, Finding& finding) {
  std::vector<std::string> uses;
  for (const Routine::SharedUse& use : stage.routine.shared) {
    if (use.bytes > 0) uses.push_back(fmt::format("{} {}", use.purpose, use.bytes));
  }
  finding.message += fmt::format(" ({})", fmt::join(uses, ", "));
  finding.fix += ": choose smaller tiles or fewer pipeline stages";
  finding.subject = std::ranges::max(stage.routine.shared, {}, &Routine::SharedUse::bytes).purpose;
  const auto staging = std::ranges::find(stage.stagings, finding.subject, &Staging::buffer);
  finding.line = staging != stage.stagings.end() ? staging->line : stage.called_at;
}

void check_resources(const Stage& stage, const Launch& launch, const Target& target,
                     std::vector<Finding>& findings) {
  std::size_t next = findings.size();
  check_geometry(launch, target, findings);
  for (; next < findings.size(); ++next) blame_loop(stage, findings[next]);
  check_shared_memory(0, launch.dynamic_shared, target, findings);
  for (; next < findings.size(); ++next) blame_staging(stage, findings[next]);
}

void check_memory(const Plan& plan, const Target& target, std::vector<Finding>& findings) {
  if (plan.bytes() <= target.memory_mib << 20) return;
  findings.push_back(overflow(Resource::DeviceMemory, plan.bytes(), target.memory_mib << 20,
                              fmt::format("the buffers take {} MiB, and {} has {} MiB",
                                          ceil_div(plan.bytes(), 1 << 20), target.name, target.memory_mib),
                              "use a smaller batch or a narrower dtype"));
  findings.back().subject = std::ranges::max_element(plan.buffers, {}, &Buffer::bytes)->name;
}

}  // namespace

Outcome<VerifiedProgram> verify_program(Program program, const Target& target) {
  std::vector<Finding> findings;
  for (std::size_t i = 0; i < program.stages.size(); ++i) {
    const Stage& stage = program.stages[i];
    check_placement(stage, program.plan.launches[i], findings);
    check_features(stage, target, findings);
    check_cluster(stage, target, findings);
    check_resources(stage, program.plan.launches[i], target, findings);
  }
  check_memory(program.plan, target, findings);
  if (findings.empty()) return VerifiedProgram(std::move(program));
  for (Finding& finding : findings) finding.file = program.file;
  return Rejection{std::move(findings)};
}

}  // namespace kernfit
