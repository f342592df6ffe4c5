#include "tuner/log/log_file.h"

#include <sqlite3.h>
#include <unistd.h>

#include <fstream>

#include "core/errors.h"
#include "core/files.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

constexpr int kApplicationId = 0x4b464954;  // "KFIT"
constexpr int kFormatVersion = 1;
constexpr int kBusyMilliseconds = 60000;

// docs/log.md explains each column.
constexpr const char* kSchema = R"sql(
CREATE TABLE contexts (
  id INTEGER PRIMARY KEY,
  workload TEXT NOT NULL,
  core_workload TEXT NOT NULL,
  target TEXT NOT NULL,
  device TEXT NOT NULL,
  toolchain TEXT NOT NULL,
  mode TEXT NOT NULL,
  UNIQUE (workload, device, toolchain, mode)
);
CREATE INDEX contexts_by_core_workload ON contexts (core_workload);

CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  context INTEGER NOT NULL REFERENCES contexts,
  source_hash TEXT NOT NULL,
  config TEXT NOT NULL,
  verdict TEXT NOT NULL,
  findings TEXT NOT NULL,
  time_us REAL,
  spread_us REAL,
  replays INTEGER,
  control_us REAL,
  scale REAL,
  board TEXT,
  confirmed INTEGER NOT NULL,
  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
  updated TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
  UNIQUE (context, source_hash),
  CHECK ((verdict = 'valid') = (time_us IS NOT NULL AND time_us > 0))
);
CREATE INDEX trials_by_rank ON trials (context, confirmed DESC, time_us, source_hash) WHERE time_us IS NOT NULL;

CREATE TABLE kernels (
  trial INTEGER PRIMARY KEY REFERENCES trials,
  schedule TEXT NOT NULL,
  plan TEXT NOT NULL,
  source TEXT NOT NULL,
  cubin BLOB NOT NULL
);
)sql";

/// Returns false for a database with nothing in it yet.
bool has_schema(SQLite::Database& database, const fs::path& path) {
  // One statement, so that another tuner cannot create the schema between the answers.
  SQLite::Statement query(
      database,
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), page_size "
      "FROM pragma_application_id, pragma_user_version, pragma_page_size");
  query.executeStep();
  const int application = query.getColumn(0).getInt();
  const int version = query.getColumn(1).getInt();
  if (application == 0 && query.getColumn(2).getInt() == 0) return false;
  if (application != kApplicationId)
    throw input_error("{} is another program's database, not a kernfit log", path.string());
  if (version > kFormatVersion)
    throw input_error("{} has log format {}, and this kernfit reads up to {}; update kernfit", path.string(),
                      version, kFormatVersion);
  // SQLite misses a cut within the last page, and reads zeros there. The open statement keeps writers out.
  if (fs::file_size(path) % query.getColumn(3).getUInt() != 0)
    throw input_error("the log {} is damaged: its end is cut off; copy it again", path.string());
  return true;
}

/// The first release kept a write-ahead log, which holds trials outside the file and fails on network file
/// systems.
void use_rollback_journal(SQLite::Database& database) {
  // That is refused while another process has such a log open, and the next writer then tries again.
  database.setBusyTimeout(1000);
  database.tryExec("PRAGMA journal_mode = DELETE");
  database.setBusyTimeout(kBusyMilliseconds);
}

SQLite::Database open_for_writing(const fs::path& path) {
  SQLite::Database database(fs::absolute(path).string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                            kBusyMilliseconds);
  if (has_schema(database, path)) check_structure(database, path);
  const auto lock = delay_interrupts();
  use_rollback_journal(database);
  database.exec("BEGIN IMMEDIATE");
  if (!has_schema(database, path)) {
    database.exec(kSchema);
    database.exec(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kFormatVersion));
  }
  database.exec("COMMIT");
  return database;
}

SQLite::Database connect_reader(const fs::path& path, std::string_view parameters) {
  std::string uri = "file:";
  for (const char letter : fs::absolute(path).string())
    uri += letter == '/' ? "/" : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  // Recovering a journal takes a connection that may write. SQLite falls back to reading where it cannot.
  SQLite::Database database(uri.append(parameters), SQLite::OPEN_READWRITE | SQLite::OPEN_URI,
                            kBusyMilliseconds);
  database.exec("PRAGMA query_only = ON");
  if (has_schema(database, path)) return database;

  // A tuner that was killed as it began leaves an empty file, which is a log with no records.
  SQLite::Database empty(":memory:", SQLite::OPEN_READWRITE);
  empty.exec(kSchema);
  return empty;
}

/// Whether the file is in WAL mode, but nothing lies outside it and nobody is writing.
bool is_idle_wal_log(const fs::path& path) {
  constexpr std::streamoff kWriteVersion = 18;
  std::error_code absent;
  const bool has_frames = fs::file_size(path.string() + "-wal", absent) > 0 && !absent;
  return std::ifstream(path, std::ios::binary).seekg(kWriteVersion).get() == 2 && !has_frames;
}

SQLite::Database open_for_reading(const fs::path& path) {
  if (!fs::exists(path)) throw input_error("there is no log at {}; name one with --log", path.string());
  if (!is_idle_wal_log(path)) return connect_reader(path, "");
  // A reader of such a log makes two files beside it. Where it cannot, or could not remove them, it does
  // without.
  try {
    if (access(path.c_str(), W_OK) == 0) return connect_reader(path, "");
  } catch (const SQLite::Exception& error) {
    if (!is_lack_of_room(error)) throw;
  }
  return connect_reader(path, "?immutable=1");
}

}  // namespace

SQLite::Database open_log_file(const fs::path& path, LogAccess access) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored))
    throw input_error("the log must be a file, and '{}' is none", path.string());
  if (access == LogAccess::Write && !fs::is_directory(fs::absolute(path).parent_path(), ignored))
    throw input_error("the folder for the log {} does not exist", path.string());
  try {
    return access == LogAccess::Write ? open_for_writing(path) : open_for_reading(path);
  } catch (const SQLite::Exception& error) {
    fail_with(error, path);
  }
}

void check_structure(const SQLite::Database& database, const fs::path& path) {
  SQLite::Statement query(database, "PRAGMA quick_check(1)");
  query.executeStep();
  const std::string verdict = query.getColumn(0).getString();
  if (verdict == "ok") return;
  throw input_error("the log {} is damaged: {}", path.string(), verdict.substr(verdict.rfind('\n') + 1));
}

bool is_database(const fs::path& path) {
  std::error_code unknown;
  if (!fs::exists(path, unknown)) throw input_error("there is no log at {}", path.string());
  if (!fs::is_regular_file(path, unknown))
    throw input_error("{} is a folder or a pipe; a log must be a file, since it is read twice",
                      path.string());
  return file_starts_with(path, "SQLite format 3");
}

bool is_lack_of_room(const SQLite::Exception& error) {
  const int code = error.getErrorCode();
  return code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN || code == SQLITE_READONLY;
}

void fail_with(const SQLite::Exception& error, const fs::path& path) {
  if (error.getErrorCode() == SQLITE_NOTADB) throw input_error("{} is not a kernfit log", path.string());
  if (error.getErrorCode() == SQLITE_CORRUPT)
    throw input_error("the log {} is damaged: {}", path.string(), error.what());
  if (fs::exists(path.string() + "-journal") && is_lack_of_room(error))
    throw environment_error(
        "cannot use the log {0}: {1}; copy it with {0}-journal to a folder that can be written",
        path.string(), error.what());
  throw environment_error("cannot use the log {}: {}", path.string(), error.what());
}

}  // namespace kernfit
