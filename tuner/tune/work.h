#pragma once

#include "tuner/graph/tasks.h"

namespace kernfit {

/// Each item is an ONNX file, a TOML list of workloads, `builtin:NAME` or one workload. The options' dtype
/// also serves workloads that name none. Throws InputError.
TaskList load_work(const std::vector<std::string>& items, const ModelOptions& options);

}  // namespace kernfit
