#pragma once

#include "model/graph/tasks.h"

namespace kernfit {

/// Each item is an ONNX file, a T1 file, a TOML list of workloads, `builtin:NAME` or one workload. The
/// options' dtype also serves workloads that name none. Throws InputError.
TaskList load_work(const std::vector<std::string>& items, const ModelOptions& options);

/// Whether it is meant as one, well-formed or not, rather than as a file.
bool is_workload(const std::string& item);
bool is_t1_file(const std::string& item);

/// The key in the log of one workload or T1 file. Throws InputError.
std::string workload_key(const std::string& item);

}  // namespace kernfit
