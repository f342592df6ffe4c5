#pragma once

#include <functional>
#include <memory>

#include "tuner/log/log_file.h"
#include "tuner/log/record.h"

namespace kernfit {

class RecordWriter;

/// Unset members match everything.
struct RecordFilter {
  std::optional<std::string> workload;
  std::optional<std::string> target;
};

/// Every trial of every run, in one SQLite file that several tuners may use at once. Members throw as
/// fail_with does.
class TuningLog {
 public:
  TuningLog(const std::filesystem::path& path, LogAccess access);

  /// Commits the trial, with its kernel if it may turn out the winner. It replaces an outcome of the same
  /// kernel that counts no more; see RecordWriter.
  void add(const Record& record, const StoredKernel* kernel = nullptr);
  void add(const std::vector<Start>& starts);
  /// Commits another log's records.
  void merge(const std::vector<WholeRecord>& records);

  /// Forgets the kernels that the context's winner has beaten.
  void drop_beaten_kernels(const Context& context);
  /// Leaves each context its winner, its next fastest trials up to `keep` in all, and its wrong results; one
  /// that has no winner keeps everything. With a `keep` of 0, nothing is left. Gives the number of trials
  /// that go.
  std::int64_t prune(const RecordFilter& filter, std::int64_t keep, bool only_count);

  [[nodiscard]] std::int64_t trial_count() const;
  [[nodiscard]] std::vector<Record> trials(const Context& context) const;
  /// The oldest first.
  void for_each_trial(const RecordFilter& filter, const std::function<void(const Record&)>& visit) const;
  /// By context and then by source hash, so that a new trial moves no other.
  void for_each_whole(const RecordFilter& filter, const std::function<void(WholeRecord)>& visit) const;

  /// The fastest finalist or, before there is one, the fastest trial.
  [[nodiscard]] std::optional<Record> winner(const Context& context) const;
  /// One for each context.
  [[nodiscard]] std::vector<Record> all_winners(const RecordFilter& filter) const;
  /// One for each workload and target. A measured record outranks every other, however fast.
  [[nodiscard]] std::vector<Record> winners(const RecordFilter& filter) const;
  /// The winners of all contexts with this one's core workload, those on its device first.
  [[nodiscard]] std::vector<Record> related_winners(const Context& context) const;

  /// By workload, the fastest first.
  [[nodiscard]] std::vector<Start> starts(const std::optional<std::string>& core_workload = {}) const;

  /// Reads the whole file. Throws InputError if its structure is damaged.
  void check() const;

  /// For a winner.
  [[nodiscard]] StoredKernel kernel_of(const Record& record) const;

 private:
  /// `visit` also learns whether the record has a kernel.
  void select(const std::string& condition, const std::vector<std::optional<std::string>>& values,
              const std::function<void(Record, bool)>& visit) const;
  [[nodiscard]] std::vector<Record> select_all(const std::string& condition,
                                               const std::vector<std::optional<std::string>>& values) const;
  void write(const std::function<void()>& changes);

  std::filesystem::path path_;
  SQLite::Database database_;
  /// Null for a reader.
  std::shared_ptr<RecordWriter> writer_;
};

}  // namespace kernfit
