#include "tuner/log/tuning_log.h"

#include <SQLiteCpp/Statement.h>
#include <fmt/format.h>

#include <map>

#include "core/json.h"
#include "kernfit/errors.h"
#include "tuner/log/standing.h"

namespace kernfit {
namespace {

using Values = std::vector<std::optional<std::string>>;

constexpr const char* kSelect =
    "SELECT t.id, workload, core_workload, target, device, toolchain, mode, source_hash, config, findings, "
    "time_us, spread_us, replays, control_us, scale, board, confirmed, created "
    "FROM contexts c JOIN trials t ON t.context = c.id WHERE ";
// No order depends on ids, which differ with the order in which logs were merged.
const std::string kByContext = "workload, target, device, toolchain, mode";
const std::string kInContext = "workload = ?1 AND device = ?2 AND toolchain = ?3 AND mode = ?4";
const std::string kInFilter = "(?1 IS NULL OR workload = ?1) AND (?2 IS NULL OR target = ?2)";
const std::string kIsWinner =
    "t.id = (SELECT id FROM trials JOIN kernels ON trial = id WHERE context = c.id AND time_us IS NOT NULL "
    "ORDER BY confirmed DESC, time_us, source_hash LIMIT 1)";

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
      .created = text("created")};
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
  } catch (const std::exception& error) {
    throw InputError(fmt::format("the log {} holds a damaged record: {}", path.string(), error.what()));
  }
}

void insert_context(SQLite::Database& database, const Context& context) {
  SQLite::Statement insert(database,
                           "INSERT INTO contexts (workload, device, toolchain, mode, core_workload, target) "
                           "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING");
  bind_all(insert, key_of(context));
  insert.bind(5, context.core_workload);
  insert.bind(6, context.target);
  insert.exec();
}

void insert_trial(SQLite::Database& database, const Record& record) {
  SQLite::Statement insert(
      database,
      "INSERT INTO trials (context, source_hash, config, verdict, findings, time_us, spread_us, confirmed, "
      "replays, control_us, scale, board) SELECT id, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15 FROM "
      "contexts WHERE " +
          kInContext +
          " ON CONFLICT (context, source_hash) DO UPDATE SET (verdict, findings, time_us, spread_us, "
          "confirmed, "
          "replays, control_us, scale, board, updated) = (?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, "
          "excluded.updated) WHERE " +
          standing_of("excluded") + " >= " + standing_of("trials"));
  const auto* rejection = std::get_if<Rejection>(&record.outcome);
  bind_all(insert, key_of(record.context));
  insert.bind(5, record.source_hash);
  insert.bind(6, json_text(to_json(record.config)));
  insert.bind(7, std::string(to_string(record.verdict())));
  insert.bind(8, rejection != nullptr ? json_text(to_json(rejection->findings)) : "[]");
  if (const auto* measurement = std::get_if<Measurement>(&record.outcome)) {
    insert.bind(9, measurement->time_us);
    insert.bind(10, measurement->spread_us);
    insert.bind(12, measurement->replays);
    insert.bind(13, measurement->control_us);
    insert.bind(14, measurement->scale);
    insert.bind(15, measurement->board);
  }
  insert.bind(11, record.confirmed ? 1 : 0);
  insert.exec();
}

void insert_kernel(SQLite::Database& database, const Record& record, const StoredKernel& kernel) {
  SQLite::Statement insert(database,
                           "INSERT OR IGNORE INTO kernels SELECT t.id, ?6, ?7, ?8, ?9 FROM contexts c "
                           "JOIN trials t ON t.context = c.id WHERE source_hash = ?5 AND " +
                               kInContext);
  bind_all(insert, key_of(record.context));
  insert.bind(5, record.source_hash);
  insert.bind(6, kernel.schedule);
  insert.bind(7, json_text(to_json(kernel.plan)));
  insert.bind(8, kernel.source);
  insert.bind(9, kernel.cubin.data(), static_cast<int>(kernel.cubin.size()));
  insert.exec();
}

auto rank_of(const Record& record) {
  return std::tuple(record.context.mode, !record.confirmed, record.time_us());
}

}  // namespace

TuningLog::TuningLog(const std::filesystem::path& path, LogAccess access)
    : path_(path), database_(open_log_file(path, access)) {}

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
  write([&] {
    insert_context(database_, record.context);
    insert_trial(database_, record);
    if (kernel != nullptr) insert_kernel(database_, record, *kernel);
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

void TuningLog::select(const std::string& condition, const Values& values,
                       const std::function<void(const Record&)>& visit) const {
  SQLite::Statement query = reading(path_, [&] { return SQLite::Statement(database_, kSelect + condition); });
  bind_all(query, values);
  const auto next = [&] { return query.executeStep() ? std::optional(record_of(query)) : std::nullopt; };
  while (const std::optional<Record> record = reading(path_, next)) visit(*record);
}

std::vector<Record> TuningLog::select_all(const std::string& condition, const Values& values) const {
  std::vector<Record> records;
  select(condition, values, [&](const Record& record) { records.push_back(record); });
  return records;
}

std::vector<Record> TuningLog::trials(const Context& context) const {
  return select_all(kInContext + " ORDER BY created, t.id", key_of(context));
}

void TuningLog::for_each_trial(const RecordFilter& filter,
                               const std::function<void(const Record&)>& visit) const {
  select(kInFilter + " ORDER BY created, source_hash, " + kByContext, {filter.workload, filter.target},
         visit);
}

std::optional<Record> TuningLog::winner(const Context& context) const {
  std::vector<Record> found = select_all(kInContext + " AND " + kIsWinner, key_of(context));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Record> TuningLog::winners(const RecordFilter& filter) const {
  std::vector<Record> best;
  std::map<std::pair<std::string, std::string>, std::size_t> positions;
  select(kInFilter + " AND " + kIsWinner + " ORDER BY " + kByContext, {filter.workload, filter.target},
         [&](const Record& record) {
           const auto [position, is_new] =
               positions.try_emplace({record.context.workload, record.context.target}, best.size());
           if (is_new) {
             best.push_back(record);
           } else if (rank_of(record) < rank_of(best[position->second])) {
             best[position->second] = record;
           }
         });
  return best;
}

std::vector<Record> TuningLog::related_winners(const Context& context) const {
  return select_all("core_workload = ?1 AND " + kIsWinner +
                        " ORDER BY device != ?2, mode != 'measured', time_us, " + kByContext,
                    {context.core_workload, context.device});
}

void TuningLog::check() const {
  const std::string verdict = reading(path_, [&] {
    SQLite::Statement query(database_, "PRAGMA quick_check(1)");
    query.executeStep();
    return query.getColumn(0).getString();
  });
  if (verdict != "ok") throw InputError(fmt::format("the log {} is damaged: {}", path_.string(), verdict));
  select("true", {}, [](const Record& /*record*/) {});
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
