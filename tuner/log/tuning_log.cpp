#include "tuner/log/tuning_log.h"

#include <SQLiteCpp/Statement.h>
#include <fmt/chrono.h>

#include <map>
#include <set>

#include "core/errors.h"
#include "core/interrupts.h"
#include "core/json.h"
#include "core/text.h"
#include "tuner/log/record_writer.h"
#include "tuner/log/stored_kernel.h"

namespace kernfit {
namespace {

using Values = std::vector<std::optional<std::string>>;

const std::string kFrom = " FROM contexts c CROSS JOIN trials t ON t.context = c.id WHERE ";
const std::string kColumns =
    "SELECT t.id, workload, core_workload, target, device, toolchain, mode, source_hash, config, findings, "
    "time_us, spread_us, replays, control_us, scale, board, confirmed, created, updated";
constexpr std::size_t kTrialsInARead = 1000;
// No order depends on ids, which differ with the order in which logs were merged.
const std::string kByContext = "workload, device, toolchain, mode";
const std::string kInContext = "workload = ?1 AND device = ?2 AND toolchain = ?3 AND mode = ?4";
const std::string kWinnerId =
    "(SELECT id FROM trials JOIN kernels ON trial = id WHERE context = c.id AND time_us IS NOT NULL "
    "ORDER BY confirmed DESC, time_us, source_hash LIMIT 1)";
const std::string kIsWinner = "t.id = " + kWinnerId;

/// Only a log that has imported something has this table.
constexpr const char* kStartsTable =
    "CREATE TABLE IF NOT EXISTS starts (workload TEXT NOT NULL, core_workload TEXT NOT NULL, tiling TEXT NOT "
    "NULL, "
    "their_us REAL NOT NULL, PRIMARY KEY (core_workload, workload, tiling))";

/// For the filter's values_of. A test of the workload for null would keep SQLite from using its index.
std::string condition_of(const RecordFilter& filter) {
  return std::string(filter.workload ? "workload = ?1" : "true") +
         " AND (?2 IS NULL OR target = ?2) AND (?3 IS NULL OR instr(lower(device || '; ' || toolchain), "
         "lower(?3)))";
}

Values values_of(const RecordFilter& filter) { return {filter.workload, filter.target, filter.tuned_on}; }

Values key_of(const Context& context) {
  return {context.workload, context.device, context.toolchain, std::string(to_string(context.mode))};
}

void bind_all(SQLite::Statement& statement, const Values& values) {
  int index = 0;
  for (const std::optional<std::string>& value : values) {
    ++index;
    if (value) statement.bind(index, *value);
  }
}

Record record_of(SQLite::Statement& row) {
  const auto text = [&](const char* column) { return row.getColumn(column).getString(); };
  Record record{
      .context = {text("workload"), text("core_workload"), text("target"), text("device"), text("toolchain"),
                  enum_named(text("mode"), Mode::Predicted)},
      .source_hash = text("source_hash"),
      .config = config_from_json(parse_json(text("config"))),
      .outcome = Measurement{row.getColumn("time_us").getDouble(), row.getColumn("spread_us").getDouble(),
                             row.getColumn("replays").getInt64(), row.getColumn("control_us").getDouble(),
                             row.getColumn("scale").isNull() ? 1 : row.getColumn("scale").getDouble(),
                             text("board")},
      .confirmed = row.getColumn("confirmed").getInt() != 0,
      .id = row.getColumn("id").getInt64(),
      .created = text("created"),
      .updated = text("updated")};
  if (row.getColumn("time_us").isNull()) {
    const Rejection rejection{findings_from_json(parse_json(text("findings")))};
    if (rejection.findings.empty()) throw std::invalid_argument("it has neither a time nor a finding");
    record.outcome = rejection;
  }
  return record;
}

std::string timestamp() {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(now)),
                     now.time_since_epoch().count() % 1000);
}

}  // namespace

template <class Read>
auto TuningLog::reading(Read read) const {
  try {
    try {
      return read();
    } catch (const SQLite::Exception& error) {
      // A large sort goes through temporary files, unless the disk is full.
      if (!is_lack_of_room(error)) throw;
      database_.exec("PRAGMA temp_store = MEMORY");
      return read();
    }
  } catch (const SQLite::Exception& error) {
    fail_with(error, path_);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("the log {} holds a damaged record: {}", path_.string(), error.what());
  }
}

TuningLog::TuningLog(const std::filesystem::path& path, LogAccess access)
    : path_(path), database_(open_log_file(path, access)) {
  if (access == LogAccess::Write)
    writer_ = reading([&] { return std::make_shared<RecordWriter>(database_); });
}

void TuningLog::write(const std::function<void()>& changes) {
  const auto lock = delay_interrupts();
  try {
    // Taking the lock at once lets SQLite wait for another tuner; upgrading a read would fail instead.
    database_.exec("BEGIN IMMEDIATE");
    changes();
    database_.exec("COMMIT");
  } catch (const SQLite::Exception& error) {
    database_.tryExec("ROLLBACK");
    fail_with(error, path_);
  }
}

void TuningLog::add(const Record& record, const StoredKernel* kernel) {
  stage(record, kernel != nullptr ? std::optional(*kernel) : std::nullopt);
  commit();
}

void TuningLog::stage(Record record, std::optional<StoredKernel> kernel) {
  record.created = record.updated = timestamp();
  staged_.push_back({std::move(record), std::move(kernel)});
}

void TuningLog::commit() {
  const std::vector<WholeRecord> records = std::exchange(staged_, {});
  const std::vector<std::function<void()>> waiting = std::exchange(waiting_, {});
  if (!records.empty()) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point started = Clock::now();
    write([&] {
      for (const auto& [record, kernel] : records) writer_->add(record, kernel ? &*kernel : nullptr);
    });
    next_commit_ =
        started + std::min<Clock::duration>(150 * (Clock::now() - started), std::chrono::seconds(2));
  }
  for (const std::function<void()>& then : waiting) then();
}

void TuningLog::commit_if_due() {
  if (std::chrono::steady_clock::now() >= next_commit_) commit();
}

void TuningLog::committing(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    commit();
    throw;
  }
  commit();
}

void TuningLog::add(const std::vector<Start>& starts) {
  if (starts.empty()) return;
  write([&] {
    database_.exec(kStartsTable);
    SQLite::Statement insert(
        database_,
        "INSERT INTO starts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET their_us = min(their_us, ?4)");
    for (const Start& start : starts) {
      insert.reset();
      bind_all(insert, {start.workload, start.core_workload, json_text(to_json(start.tiling))});
      insert.bind(4, start.their_us);
      insert.exec();
    }
  });
}

void TuningLog::merge(const std::vector<WholeRecord>& records) {
  write([&] {
    for (const auto& [record, kernel] : records) writer_->merge(record, kernel ? &*kernel : nullptr);
  });
}

void TuningLog::drop_beaten_kernels(const Context& context) {
  write([&] {
    const std::optional<Record> best = winner(context);
    if (!best) return;
    SQLite::Statement drop(database_,
                           "DELETE FROM kernels WHERE trial != ?5 AND trial IN (SELECT t.id FROM contexts c "
                           "JOIN trials t ON t.context = c.id WHERE " +
                               kInContext + ")");
    bind_all(drop, key_of(context));
    drop.bind(5, best->id);
    drop.exec();
  });
}

void TuningLog::drop_damaged_trials(const Context& context) {
  const std::vector<std::int64_t> damaged = reading([&] {
    SQLite::Statement row(
        database_, "SELECT schedule, plan, source, cubin, trial FROM kernels WHERE trial IN (SELECT t.id" +
                       kFrom + kInContext + ")");
    bind_all(row, key_of(context));
    std::vector<std::int64_t> ids;
    while (row.executeStep()) {
      if (!kernel_in_row(row, context.workload)) ids.push_back(row.getColumn("trial").getInt64());
    }
    return ids;
  });
  if (damaged.empty()) return;
  write([&] {
    database_.exec(
        fmt::format("DELETE FROM kernels WHERE trial IN ({0}); DELETE FROM trials WHERE id IN ({0})",
                    joined(damaged, ",")));
  });
}

std::int64_t TuningLog::prune(const RecordFilter& filter, std::int64_t keep, bool only_count) {
  const std::string chosen = "SELECT id FROM contexts WHERE " + condition_of(filter);
  const std::string surplus = keep == 0 ? "SELECT id FROM trials WHERE context IN (" + chosen + ")"
                                        : fmt::format(
                                              "WITH won AS MATERIALIZED (SELECT id AS context, {} AS winner "
                                              "FROM contexts c WHERE id IN ({})) "
                                              "SELECT id FROM (SELECT id, verdict, row_number() OVER "
                                              "(PARTITION BY context ORDER BY id != winner, "
                                              "time_us IS NULL, confirmed DESC, time_us, source_hash) AS "
                                              "place FROM won JOIN trials USING (context) "
                                              "WHERE winner IS NOT NULL) WHERE verdict != 'wrong_result' AND "
                                              "(verdict != 'valid' OR place > {})",
                                              kWinnerId, chosen, keep);
  const auto statement = [&](const std::string& sql) {
    SQLite::Statement prepared(database_, sql);
    bind_all(prepared, values_of(filter));
    return prepared;
  };
  if (only_count) {
    return reading([&] {
      SQLite::Statement count = statement("SELECT count(*) FROM (" + surplus + ")");
      count.executeStep();
      return count.getColumn(0).getInt64();
    });
  }
  std::int64_t removed = 0;
  write([&] {
    removed = statement("DELETE FROM trials WHERE id IN (" + surplus + ")").exec();
    database_.exec(
        "DELETE FROM kernels WHERE trial NOT IN (SELECT id FROM trials); "
        "DELETE FROM contexts WHERE NOT EXISTS (SELECT 1 FROM trials WHERE context = contexts.id)");
  });
  // If this fails, as on a full disk, later trials still reuse the space.
  if (removed > 0) database_.tryExec("VACUUM");
  return removed;
}

void TuningLog::stream(const RecordFilter& filter, const std::string& order,
                       const std::function<void(Record)>& visit) const {
  const std::vector<std::int64_t> ids = reading([&] {
    SQLite::Statement query(database_, "SELECT t.id" + kFrom + condition_of(filter) + " ORDER BY " + order);
    bind_all(query, values_of(filter));
    std::vector<std::int64_t> all;
    while (query.executeStep()) all.push_back(query.getColumn(0).getInt64());
    return all;
  });
  for (std::size_t first = 0; first < ids.size(); first += kTrialsInARead) {
    const auto part = std::span(ids).subspan(first, std::min(kTrialsInARead, ids.size() - first));
    const std::string query = kColumns +
                              " FROM json_each(?1) chosen CROSS JOIN trials t ON t.id = chosen.value CROSS "
                              "JOIN contexts c ON t.context = c.id";
    for (Record& record : select_all(query, {"[" + joined(part, ",") + "]"})) visit(std::move(record));
  }
}

std::vector<Record> TuningLog::select_all(const std::string& query, const Values& values) const {
  return reading([&] {
    SQLite::Statement row(database_, query);
    bind_all(row, values);
    std::vector<Record> records;
    while (row.executeStep()) records.push_back(record_of(row));
    return records;
  });
}

std::int64_t TuningLog::trial_count() const {
  return reading([&] {
    SQLite::Statement count(database_, "SELECT count(*) FROM trials");
    count.executeStep();
    return count.getColumn(0).getInt64();
  });
}

std::vector<Record> TuningLog::trials(const Context& context) const {
  return select_all(kColumns + kFrom + kInContext + " ORDER BY created, t.id", key_of(context));
}

void TuningLog::for_each_trial(const RecordFilter& filter,
                               const std::function<void(const Record&)>& visit) const {
  stream(filter, "created, source_hash, " + kByContext, visit);
}

void TuningLog::for_each_whole(const RecordFilter& filter,
                               const std::function<void(WholeRecord)>& visit) const {
  const std::set<std::int64_t> with_kernels = reading([&] {
    SQLite::Statement row(database_, "SELECT trial FROM kernels");
    std::set<std::int64_t> ids;
    while (row.executeStep()) ids.insert(row.getColumn(0).getInt64());
    return ids;
  });
  stream(filter, kByContext + ", source_hash", [&](Record record) {
    std::optional<StoredKernel> kernel =
        with_kernels.contains(record.id) ? find_kernel(record) : std::nullopt;
    visit({std::move(record), std::move(kernel)});
  });
}

std::optional<Record> TuningLog::winner(const Context& context) const {
  std::vector<Record> found =
      select_all(kColumns + kFrom + kInContext + " AND " + kIsWinner, key_of(context));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Record> TuningLog::all_winners(const RecordFilter& filter) const {
  return select_all(kColumns + kFrom + condition_of(filter) + " AND " + kIsWinner + " ORDER BY " + kByContext,
                    values_of(filter));
}

std::vector<Record> TuningLog::winners(const RecordFilter& filter) const {
  std::vector<Record> all = all_winners(filter);
  std::map<std::pair<std::string, std::string>, Mode> best;
  const auto best_for = [&](const Context& place) -> Mode& {
    return best.try_emplace({place.workload, place.target}, place.mode).first->second;
  };
  for (const Record& record : all)
    best_for(record.context) = std::min(best_for(record.context), record.context.mode);
  std::erase_if(all, [&](const Record& record) { return record.context.mode != best_for(record.context); });
  return all;
}

std::vector<Record> TuningLog::related_winners(const Context& context) const {
  return select_all(kColumns + kFrom + "core_workload = ?1 AND " + kIsWinner +
                        " ORDER BY device != ?2, mode != 'measured', time_us, " + kByContext,
                    {context.core_workload, context.device});
}

std::vector<Start> TuningLog::starts(const std::optional<std::string>& core_workload) const {
  return reading([&] {
    std::vector<Start> found;
    if (!database_.tableExists("starts")) return found;
    SQLite::Statement row(
        database_,
        "SELECT * FROM starts WHERE ?1 IS NULL OR core_workload = ?1 ORDER BY workload, their_us, tiling");
    bind_all(row, {core_workload});
    while (row.executeStep()) {
      found.push_back({row.getColumn("workload").getString(), row.getColumn("core_workload").getString(),
                       config_from_json(parse_json(row.getColumn("tiling").getString())),
                       row.getColumn("their_us").getDouble()});
    }
    return found;
  });
}

void TuningLog::check() const {
  reading([&] { check_structure(database_, path_); });
}

std::optional<StoredKernel> TuningLog::find_kernel(const Record& record) const {
  return reading([&]() -> std::optional<StoredKernel> {
    SQLite::Statement row(database_, "SELECT schedule, plan, source, cubin FROM kernels WHERE trial = ?");
    row.bind(1, record.id);
    if (!row.executeStep()) return std::nullopt;
    if (auto kernel = kernel_in_row(row, record.context.workload)) return kernel;
    throw input_error(
        "the log {} is damaged: the kernel for {} on {} does not match its digest; tune that again, or merge "
        "a good copy into the log",
        path_.string(), printable(record.context.workload), printable(record.context.target));
  });
}

StoredKernel TuningLog::kernel_of(const Record& record) const {
  if (std::optional<StoredKernel> kernel = find_kernel(record)) return std::move(*kernel);
  throw environment_error("a tuner has just replaced a winner in {}; run the command again", path_.string());
}

}  // namespace kernfit
