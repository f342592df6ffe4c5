#include "tuner/log/stored_kernel.h"

#include <SQLiteCpp/Column.h>

#include "core/hash.h"
#include "core/json.h"

namespace kernfit {
namespace {

constexpr std::string_view kDigestKey = R"(, "digest": ")";

/// `members` is the plan's text without its closing brace. Parsing and printing it again could change a
/// digit.
std::string with_digest(const std::string& members, const StoredKernel& kernel, const std::string& workload) {
  return members + std::string(kDigestKey) +
         digest({workload, kernel.schedule, members, kernel.source, kernel.cubin}) + "\"}";
}

}  // namespace

std::string plan_column(const StoredKernel& kernel, const std::string& workload) {
  const std::string text = json_text(to_json(kernel.plan));
  return kernel.has_digest ? with_digest(text.substr(0, text.size() - 1), kernel, workload) : text;
}

std::optional<StoredKernel> kernel_in_row(const SQLite::Statement& row, const std::string& workload) {
  const std::string plan = row.getColumn(1).getString();
  const std::size_t key = plan.rfind(kDigestKey);
  StoredKernel kernel{row.getColumn(0).getString(),
                      {},
                      row.getColumn(2).getString(),
                      row.getColumn(3).getString(),
                      key != std::string::npos};
  if (kernel.has_digest && plan != with_digest(plan.substr(0, key), kernel, workload)) return std::nullopt;
  try {
    kernel.plan = plan_from_json(parse_json(plan));
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return kernel;
}

}  // namespace kernfit
