#pragma once

// The actions of `kernfit log` that have files of their own.

#include "cli/command.h"
#include "core/json.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::cli {

ExitCode export_log(const Arguments& arguments);
/// Serves both `import` and `merge`.
ExitCode import_logs(const Arguments& arguments);
ExitCode audit_log(const Arguments& arguments);

/// From --workload, --target and --tuned-on.
RecordFilter filter_of(const Arguments& arguments);

/// Prints {"records": [...]} as the records come, so that a log of any size takes flat memory.
class JsonRecords {
 public:
  void print(const Json& record);
  void finish() const;

 private:
  bool has_begun_ = false;
};

}  // namespace kernfit::cli
