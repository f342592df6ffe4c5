#include <fmt/format.h>

#include <algorithm>

#include "kernels/verify/launch_limits.h"
#include "kernels/verify/verify.h"

namespace kernfit {

Outcome<VerifiedBinary> verify_binary(Plan plan, Binary binary, const Target& target) {
  std::vector<Finding> findings;
  for (const Launch& launch : plan.launches) {
    const auto kernel = std::ranges::find(binary.kernels, launch.kernel, &KernelResources::name);
    if (kernel == binary.kernels.end()) {
      return reject(Verdict::CompileError, fmt::format("the cubin has no kernel named {}", launch.kernel));
    }
    if (std::ssize(launch.arguments) < kernel->parameter_count) {
      findings.push_back(
          {.verdict = Verdict::MissingBind,
           .message = fmt::format("{} has {} parameters, and the launch gives {} arguments", launch.kernel,
                                  kernel->parameter_count, launch.arguments.size()),
           .fix = "give every parameter an argument",
           .subject = launch.kernel});
    }
    std::ranges::move(check_launch(launch, *kernel, target), std::back_inserter(findings));
  }
  if (!findings.empty()) return Rejection{std::move(findings)};
  return VerifiedBinary(std::move(plan), std::move(binary));
}

}  // namespace kernfit
