#include "tuner/tune/task_data.h"

#include <fmt/format.h>

namespace kernfit {

TaskData task_data(const Tunable& tunable, const VerifiedBinary& reference, CheckKind kind,
                   std::uint32_t seed) {
  TaskData data{fmt::format("{} on {} inputs {}", tunable.workload(),
                            kind == CheckKind::Exact ? "exact" : "random", seed),
                reference, tunable.check(kind, seed)};
  if (!reference.plan().launches.empty()) data.expected = tunable.cpu_reference(data.check);
  return data;
}

}  // namespace kernfit
