#pragma once

#include <string>

#include "tests/support/programs.h"

namespace kernfit::test {

/// Saves a graph in ONNX's text syntax as model.onnx. Inputs whose names start with `w` also become weights,
/// at the start of the file `location`.
std::string save_model(const Workspace& folder, const std::string& graph,
                       const std::string& location = "absent.data", int opset = 13);

}  // namespace kernfit::test
