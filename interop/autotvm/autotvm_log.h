#pragma once

// AutoTVM's JSON logs, versions 0.1 and 0.2.

#include <filesystem>
#include <functional>

#include "core/json.h"
#include "tuner/log/record.h"

namespace kernfit {

/// The thread block that a record launches, for a template whose schedule kernfit knows.
struct AutoTvmBlock {
  Dim3 threads = {1, 1, 1};
  /// All of it static.
  std::int64_t shared_bytes = 0;
  /// See Start::tiling. Empty where it has no counterpart in kernfit's kernels, as for Winograd.
  Config tiling;
};

struct AutoTvmRecord {
  std::int64_t line = 0;
  std::string target;
  std::string template_name;
  Json knobs;
  /// The mean of its runs; nothing if it failed.
  std::optional<double> time_us;
  /// In kernfit's syntax, though parse_workload may still refuse it. Empty for an unknown template.
  std::string workload;
  std::optional<AutoTvmBlock> block;
};

/// Whether the file's first record is one of TVM's. Throws InputError.
bool is_autotvm_log(const std::filesystem::path& path);

/// Throws InputError, naming the line, for a damaged record or another version.
void read_autotvm_log(const std::filesystem::path& path,
                      const std::function<void(const AutoTvmRecord&)>& visit);

/// Sets the record's workload and block from its template's arguments, where the template is a known one for
/// CUDA. Throws std::exception for arguments or knobs that the template could not have had.
void apply_template(const JsonArray& arguments, AutoTvmRecord& record);

}  // namespace kernfit
