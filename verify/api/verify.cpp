#include "kernfit/verify.h"

#include <algorithm>

#include "core/ranges.h"
#include "measure/compile/compile_pool.h"
#include "verify/verify_paths.h"

namespace kernfit {

std::vector<KernelVerdict> verify(const std::vector<std::string>& paths, const VerifySettings& settings) {
  const auto is_empty = [](const std::optional<Dim3>& dims) { return dims && std::ranges::min(*dims) < 1; };
  if (is_empty(settings.block) || is_empty(settings.grid) || settings.shared.value_or(0) < 0)
    throw InputError("a block's and a grid's sizes must be 1 or more, and the shared bytes 0 or more");
  const VerifyRequest request{
      .paths = paths,
      .targets = targets_named(settings.targets, settings.cuda),
      .launch = {settings.kernel, settings.block, settings.grid, settings.shared, settings.cooperative},
      .nvcc_flags =
          settings.nvcc_flags.empty() ? std::nullopt : std::optional(typed_nvcc_flags(settings.nvcc_flags)),
      .jobs = available_cores()};
  Compilers compilers({}, settings.compile_timeout, trimmed_cache());
  return mapped(verify_paths(request, compilers), [](const Verification& result) {
    return KernelVerdict{result.target.name, result.file,     result.kernel,   result.verdict(),
                         result.findings,    result.warnings, result.unchecked};
  });
}

}  // namespace kernfit
