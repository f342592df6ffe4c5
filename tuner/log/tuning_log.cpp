#include "tuner/log/tuning_log.h"

#include <SQLiteCpp/Statement.h>

#include <map>

#include "core/errors.h"
#include "core/json.h"
#include "tuner/log/record_writer.h"

namespace kernfit {
namespace {

using Values = std::vector<std::optional<std::string>>;

constexpr const char* kSelect =
    "SELECT t.id, workload, core_workload, target, device, toolchain, mode, source_hash, config, findings, "
    "time_us, spread_us, replays, control_us, scale, board, confirmed, created, updated, "
    "t.id IN (SELECT trial FROM kernels) AS has_kernel FROM contexts c CROSS JOIN trials t ON t.context = "
    "c.id WHERE ";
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

/// With the workload as ?1 and the target as ?2. A test for null would keep SQLite from using its index.
std::string condition_of(const RecordFilter& filter) {
  return std::string(filter.workload ? "workload = ?1" : "true") + " AND (?2 IS NULL OR target = ?2)";
}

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

/// Runs `read`, and turns what a damaged row makes it throw into an InputError.
template <class Read>
auto reading(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const SQLite::Exception& error) {
    fail_with(error, path);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("the log {} holds a damaged record: {}", path.string(), error.what());
  }
}

auto rank_of(const Record& record) {
  return std::tuple(record.context.mode, !record.confirmed, record.time_us());
}

}  // namespace

TuningLog::TuningLog(const std::filesystem::path& path, LogAccess access)
    : path_(path), database_(open_log_file(path, access)) {
  if (access == LogAccess::Write)
    writer_ = reading(path_, [&] { return std::make_shared<RecordWriter>(database_); });
}

void TuningLog::write(const std::function<void()>& changes) {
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
  write([&] { writer_->add(record, kernel); });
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
    bind_all(prepared, {filter.workload, filter.target});
    return prepared;
  };
  if (only_count) {
    return reading(path_, [&] {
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

void TuningLog::select(const std::string& condition, const Values& values,
                       const std::function<void(Record, bool)>& visit) const {
  SQLite::Statement query = reading(path_, [&] { return SQLite::Statement(database_, kSelect + condition); });
  bind_all(query, values);
  const auto next = [&] { return query.executeStep() ? std::optional(record_of(query)) : std::nullopt; };
  while (std::optional<Record> record = reading(path_, next))
    visit(std::move(*record), query.getColumn("has_kernel").getInt() != 0);
}

std::vector<Record> TuningLog::select_all(const std::string& condition, const Values& values) const {
  std::vector<Record> records;
  select(condition, values,
         [&](Record record, bool /*has_kernel*/) { records.push_back(std::move(record)); });
  return records;
}

std::int64_t TuningLog::trial_count() const {
  return reading(path_, [&] {
    SQLite::Statement count(database_, "SELECT count(*) FROM trials");
    count.executeStep();
    return count.getColumn(0).getInt64();
  });
}

std::vector<Record> TuningLog::trials(const Context& context) const {
  return select_all(kInContext + " ORDER BY created, t.id", key_of(context));
}

void TuningLog::for_each_trial(const RecordFilter& filter,
                               const std::function<void(const Record&)>& visit) const {
  select(condition_of(filter) + " ORDER BY created, source_hash, " + kByContext,
         {filter.workload, filter.target}, [&](const Record& record, bool /*has_kernel*/) { visit(record); });
}

void TuningLog::for_each_whole(const RecordFilter& filter,
                               const std::function<void(WholeRecord)>& visit) const {
  select(condition_of(filter) + " ORDER BY " + kByContext + ", source_hash", {filter.workload, filter.target},
         [&](Record record, bool has_kernel) {
           std::optional<StoredKernel> kernel = has_kernel ? std::optional(kernel_of(record)) : std::nullopt;
           visit({std::move(record), std::move(kernel)});
         });
}

std::optional<Record> TuningLog::winner(const Context& context) const {
  std::vector<Record> found = select_all(kInContext + " AND " + kIsWinner, key_of(context));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Record> TuningLog::all_winners(const RecordFilter& filter) const {
  return select_all(condition_of(filter) + " AND " + kIsWinner + " ORDER BY " + kByContext,
                    {filter.workload, filter.target});
}

std::vector<Record> TuningLog::winners(const RecordFilter& filter) const {
  std::map<std::pair<std::string, std::string>, Record> ranked;
  for (const Record& record : all_winners(filter)) {
    Record& best = ranked.try_emplace({record.context.workload, record.context.target}, record).first->second;
    if (rank_of(record) < rank_of(best)) best = record;
  }
  return mapped(ranked, [](auto& entry) { return std::move(entry.second); });
}

std::vector<Record> TuningLog::related_winners(const Context& context) const {
  return select_all("core_workload = ?1 AND " + kIsWinner +
                        " ORDER BY device != ?2, mode != 'measured', time_us, " + kByContext,
                    {context.core_workload, context.device});
}

std::vector<Start> TuningLog::starts(const std::optional<std::string>& core_workload) const {
  return reading(path_, [&] {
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
  reading(path_, [&] { check_structure(database_, path_); });
}

StoredKernel TuningLog::kernel_of(const Record& record) const {
  return reading(path_, [&] {
    SQLite::Statement query(database_, "SELECT schedule, plan, source, cubin FROM kernels WHERE trial = ?");
    query.bind(1, record.id);
    query.executeStep();
    return StoredKernel{query.getColumn(0).getString(),
                        plan_from_json(parse_json(query.getColumn(1).getString())),
                        query.getColumn(2).getString(), query.getColumn(3).getString()};
  });
}

}  // namespace kernfit
