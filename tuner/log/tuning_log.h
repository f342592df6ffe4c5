#pragma once

#include <functional>

#include "tuner/log/log_file.h"
#include "tuner/log/record.h"

namespace kernfit {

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
  /// kernel that counts no more; see standing_of.
  void add(const Record& record, const StoredKernel* kernel = nullptr);

  /// Forgets the kernels that the context's winner has beaten.
  void drop_beaten_kernels(const Context& context);

  [[nodiscard]] std::vector<Record> trials(const Context& context) const;
  void for_each_trial(const RecordFilter& filter, const std::function<void(const Record&)>& visit) const;

  /// The fastest finalist or, before there is one, the fastest trial.
  [[nodiscard]] std::optional<Record> winner(const Context& context) const;
  /// One for each workload and target. A measured record outranks every other, however fast.
  [[nodiscard]] std::vector<Record> winners(const RecordFilter& filter) const;
  /// The winners of all contexts with this one's core workload, those on its device first.
  [[nodiscard]] std::vector<Record> related_winners(const Context& context) const;

  /// Reads the whole file. Throws InputError if it, or a record in it, is damaged.
  void check() const;

  /// For a winner.
  [[nodiscard]] StoredKernel kernel_of(const Record& record) const;

 private:
  void select(const std::string& condition, const std::vector<std::optional<std::string>>& values,
              const std::function<void(const Record&)>& visit) const;
  [[nodiscard]] std::vector<Record> select_all(const std::string& condition,
                                               const std::vector<std::optional<std::string>>& values) const;
  void write(const std::function<void()>& changes);

  std::filesystem::path path_;
  SQLite::Database database_;
};

}  // namespace kernfit
