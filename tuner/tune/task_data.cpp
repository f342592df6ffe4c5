#include "tuner/tune/task_data.h"

#include <fmt/format.h>

#include "tuner/tune/own_kernel.h"

namespace kernfit {

TaskData task_data(const Operation& operation, const VerifiedBinary& reference, CheckKind kind,
                   std::uint32_t seed) {
  TaskData data{fmt::format("{} on {} inputs {}", operation.workload(),
                            kind == CheckKind::Exact ? "exact" : "random", seed),
                reference, operation.check(kind, seed)};
  if (!reference.plan().launches.empty() && as_own(operation) == nullptr) {
    data.expected = [&operation, check = data.check](std::int64_t index) {
      return operation.expected(check, index);
    };
  }
  return data;
}

}  // namespace kernfit
