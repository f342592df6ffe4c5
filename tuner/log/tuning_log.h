#pragma once

#include <chrono>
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
  /// A part of "DEVICE; TOOLCHAIN", in any letter case.
  std::optional<std::string> tuned_on;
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

  // A commit waits for the disk several times, so a tuner commits its trials in groups.

  /// Adds the trial at the next commit.
  void stage(Record record, std::optional<StoredKernel> kernel = {});
  /// Calls `then` once all that is staged now has been committed.
  void after_commit(std::function<void()> then) { waiting_.push_back(std::move(then)); }
  void commit();
  /// Commits as often as it can while that takes under 1% of the time, and at least every 2 s.
  void commit_if_due();
  /// Calls `work`, and then commits, even if that throws.
  void committing(const std::function<void()>& work);

  /// Commits another log's records.
  void merge(const std::vector<WholeRecord>& records);

  /// Forgets the kernels that the context's winner has beaten.
  void drop_beaten_kernels(const Context& context);
  /// Forgets the trials whose kernels are damaged, so that they are tried again.
  void drop_damaged_trials(const Context& context);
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
  /// Those in the best mode that each workload has on each target: measured records outrank all others.
  [[nodiscard]] std::vector<Record> winners(const RecordFilter& filter) const;
  /// The winners of all contexts with this one's core workload, those on its device first.
  [[nodiscard]] std::vector<Record> related_winners(const Context& context) const;

  /// By workload, the fastest first.
  [[nodiscard]] std::vector<Start> starts(const std::optional<std::string>& core_workload = {}) const;

  /// Reads the whole file. Throws InputError if its structure is damaged.
  void check() const;

  /// For a winner. Throws InputError if it does not match its digest.
  [[nodiscard]] StoredKernel kernel_of(const Record& record) const;

 private:
  /// Runs a query, which must be safe to repeat, and turns what a damaged row makes it throw into an
  /// InputError.
  template <class Read>
  auto reading(Read read) const;
  /// Holds no lock while `visit` runs, which may wait for a pager: tuners could not commit meanwhile.
  void stream(const RecordFilter& filter, const std::string& order,
              const std::function<void(Record)>& visit) const;
  /// Nothing if the trial has none.
  [[nodiscard]] std::optional<StoredKernel> find_kernel(const Record& record) const;
  [[nodiscard]] std::vector<Record> select_all(const std::string& query,
                                               const std::vector<std::optional<std::string>>& values) const;
  void write(const std::function<void()>& changes);

  std::filesystem::path path_;
  mutable SQLite::Database database_;
  /// Null for a reader.
  std::shared_ptr<RecordWriter> writer_;
  std::vector<WholeRecord> staged_;
  std::vector<std::function<void()>> waiting_;
  std::chrono::steady_clock::time_point next_commit_;
};

}  // namespace kernfit
