// Wherever two logs disagree, the merge takes the greatest, or the least, in an order that ranks all rows.
// That is what makes it commutative, associative and idempotent.

#include "tuner/log/merge.h"

#include <SQLiteCpp/Statement.h>
#include <fmt/format.h>

#include <utility>

#include "tuner/log/standing.h"
#include "tuner/log/tuning_log.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

/// A tuner that shares the destination waits for no more than this many.
constexpr std::int64_t kTrialsInACommit = 5000;

constexpr const char* kOutcome =
    "config, verdict, findings, time_us, spread_us, replays, control_us, scale, board, confirmed, updated";

std::string rank_of(const std::string& table) {
  return fmt::format(
      "({1}, {0}.updated, -ifnull({0}.time_us, 0), {0}.verdict, {0}.findings, {0}.config, "
      "ifnull({0}.spread_us, -1), "
      "ifnull({0}.replays, -1), ifnull({0}.control_us, -1), ifnull({0}.scale, -1), ifnull({0}.board, 0), "
      "{0}.confirmed)",
      table, standing_of(table));
}

/// Binds `count` of the row's columns, from `first`, to the parameters after `skipped`.
void pass_on(const SQLite::Statement& row, int first, int count, SQLite::Statement& statement, int skipped) {
  statement.reset();
  for (int i = 0; i < count; ++i) {
    const SQLite::Column column = row.getColumn(first + i);
    const int parameter = skipped + i + 1;
    if (column.isInteger()) statement.bind(parameter, column.getInt64());
    if (column.isFloat()) statement.bind(parameter, column.getDouble());
    if (column.isText()) statement.bind(parameter, column.getString());
    if (column.isBlob())
      statement.bind(parameter, column.getBytes() > 0 ? column.getBlob() : "", column.getBytes());
    if (column.isNull()) statement.bind(parameter);
  }
}

std::int64_t only_value(SQLite::Statement& statement) {
  statement.executeStep();
  const std::int64_t value = statement.getColumn(0).getInt64();
  statement.reset();
  return value;
}

class Merger {
 public:
  explicit Merger(const fs::path& destination) : log_(open_log_file(destination, LogAccess::Write)) {}

  std::int64_t trial_count() { return log_.execAndGet("SELECT count(*) FROM trials").getInt64(); }

  /// Gives the number of trials read.
  std::int64_t take(SQLite::Database& source) {
    // In the order of the destination's index, which then stays in the cache.
    SQLite::Statement row(
        source, fmt::format("SELECT context, workload, device, toolchain, mode, core_workload, target, "
                            "source_hash, created, {}, schedule, plan, source, cubin FROM contexts c "
                            "JOIN trials t ON context = c.id LEFT JOIN kernels ON trial = t.id "
                            "ORDER BY context, source_hash",
                            kOutcome));
    std::int64_t read = 0;
    log_.exec("BEGIN IMMEDIATE");
    for (std::optional<std::int64_t> their_context; row.executeStep();) {
      if (std::exchange(their_context, row.getColumn(0).getInt64()) != row.getColumn(0).getInt64())
        take_context(row);
      take_trial(row);
      if (++read % kTrialsInACommit == 0) log_.exec("COMMIT; BEGIN IMMEDIATE");
    }
    log_.exec("COMMIT");
    return read;
  }

 private:
  static constexpr int kContextColumn = 1;
  static constexpr int kTrialColumn = 7;
  static constexpr int kKernelColumn = 20;

  void take_context(const SQLite::Statement& row) {
    pass_on(row, kContextColumn, kTrialColumn - kContextColumn, context_, 0);
    const std::int64_t context = only_value(context_);
    for (SQLite::Statement* statement : {&trial_, &age_, &kernel_}) {
      statement->reset();
      statement->bind(1, context);
    }
  }

  void take_trial(const SQLite::Statement& row) {
    pass_on(row, kTrialColumn, kKernelColumn - kTrialColumn, trial_, 1);
    trial_.exec();
    pass_on(row, kTrialColumn, 2, age_, 1);
    age_.exec();
    if (row.getColumn(kKernelColumn).isNull()) return;
    pass_on(row, kTrialColumn, 1, kernel_, 1);
    pass_on(row, kKernelColumn, 4, kernel_, 2);
    kernel_.exec();
  }

  SQLite::Database log_;
  SQLite::Statement context_{log_,
                             "INSERT INTO contexts (workload, device, toolchain, mode, core_workload, "
                             "target) VALUES (?, ?, ?, ?, ?, ?) "
                             "ON CONFLICT DO UPDATE SET core_workload = min(core_workload, ?5), target = "
                             "min(target, ?6) RETURNING id"};
  SQLite::Statement trial_{log_, fmt::format("INSERT INTO trials (context, source_hash, created, {0}) VALUES "
                                             "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                                             "ON CONFLICT DO UPDATE SET ({0}) = (?4, ?5, ?6, ?7, ?8, ?9, "
                                             "?10, ?11, ?12, ?13, ?14) WHERE {1} > {2}",
                                             kOutcome, rank_of("excluded"), rank_of("trials"))};
  SQLite::Statement age_{
      log_, "UPDATE trials SET created = ?3 WHERE context = ?1 AND source_hash = ?2 AND created > ?3"};
  // No kernel is dropped: the winner that beat it may be found wrong in a log that is merged later.
  SQLite::Statement kernel_{
      log_,
      "INSERT INTO kernels SELECT id, ?3, ?4, ?5, ?6 FROM trials WHERE context = ?1 AND source_hash = ?2 "
      "ON CONFLICT DO UPDATE SET (schedule, plan, source, cubin) = (?3, ?4, ?5, ?6) "
      "WHERE (?6, ?3, ?4, ?5) > (cubin, schedule, plan, source)"};
};

}  // namespace

MergeCounts merge_logs(const std::vector<fs::path>& sources, const fs::path& destination) {
  for (const fs::path& source : sources) TuningLog(source, LogAccess::Read).check();
  std::error_code unknown;
  if (fs::exists(destination, unknown)) TuningLog(destination, LogAccess::Read).check();
  try {
    Merger merger(destination);
    MergeCounts counts{.added = -merger.trial_count()};
    for (const fs::path& path : sources) {
      if (fs::equivalent(path, destination, unknown)) continue;
      SQLite::Database source = open_log_file(path, LogAccess::Read);
      counts.read += merger.take(source);
    }
    counts.added += merger.trial_count();
    return counts;
  } catch (const SQLite::Exception& error) {
    fail_with(error, destination);
  }
}

}  // namespace kernfit
