#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include "tuner/log/record.h"

namespace kernfit {

/// The statements that put records into a log, inside the caller's transaction. They decide which outcome
/// stays when one kernel has several. Members throw SQLite::Exception.
class RecordWriter {
 public:
  explicit RecordWriter(SQLite::Database& database);

  /// Adds a trial that has just ended.
  void add(const Record& record, const StoredKernel* kernel);
  /// Another log's record, with its dates. The result is the same in any order and after any repetition.
  void merge(const Record& record, const StoredKernel* kernel);

 private:
  std::int64_t put(SQLite::Statement& trial, const Record& record, const StoredKernel* kernel);
  /// It replaces one that is damaged, or has no digest.
  void put_kernel(std::int64_t context, const Record& record, const StoredKernel& kernel);

  SQLite::Statement context_;
  SQLite::Statement new_trial_;
  SQLite::Statement merged_trial_;
  SQLite::Statement age_;
  SQLite::Statement held_kernel_;
  SQLite::Statement kernel_;
};

}  // namespace kernfit
