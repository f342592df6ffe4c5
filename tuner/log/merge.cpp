#include "tuner/log/merge.h"

#include "tuner/log/json_lines.h"
#include "tuner/log/text_forms.h"
#include "tuner/log/tuning_log.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

/// A tuner that shares the destination gets its turn while the next batch is read.
constexpr std::size_t kTrialsInACommit = 4000;
constexpr std::size_t kKernelsInACommit = 32;

void read_source(const fs::path& path, const std::function<void(WholeRecord)>& take,
                 std::vector<Start>& starts) {
  if (is_database(path)) {
    const TuningLog log(path, LogAccess::Read);
    log.check();
    log.for_each_whole({}, take);
    std::ranges::move(log.starts(), std::back_inserter(starts));
    return;
  }
  read_json_lines(path, [&](const Json& line, std::int64_t /*number*/) {
    std::variant<WholeRecord, Start> read = read_log_line(line);
    read.index() == 0 ? take(std::get<WholeRecord>(std::move(read)))
                      : starts.push_back(std::get<Start>(std::move(read)));
    return true;
  });
}

}  // namespace

MergeCounts merge_logs(const std::vector<fs::path>& sources, const fs::path& destination,
                       std::vector<Start> starts) {
  for (const fs::path& source : sources) read_source(source, [](const WholeRecord& /*whole*/) {}, starts);

  TuningLog log(destination, LogAccess::Write);
  MergeCounts counts{.added = -log.trial_count()};
  std::vector<WholeRecord> batch;
  std::size_t kernels = 0;
  // No kernel is dropped: the winner that beat it may be found wrong in a log that is merged later.
  const auto take = [&](WholeRecord whole) {
    ++counts.read;
    kernels += batch.emplace_back(std::move(whole)).kernel ? 1 : 0;
    if (kernels < kKernelsInACommit && batch.size() < kTrialsInACommit) return;
    log.merge(std::exchange(batch, {}));
    kernels = 0;
  };
  for (const fs::path& source : sources) {
    std::vector<Start> seen_before;
    std::error_code unknown;
    if (!fs::equivalent(source, destination, unknown)) read_source(source, take, seen_before);
  }
  log.merge(batch);
  log.add(starts);
  counts.added += log.trial_count();
  return counts;
}

}  // namespace kernfit
