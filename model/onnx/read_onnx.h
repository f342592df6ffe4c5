#pragma once

#include <filesystem>

#include "model/graph/graph.h"

namespace kernfit {

/// Reads a model's structure, with its functions inlined and its nodes sorted, and its small constants.
/// Throws InputError that says what the file is instead: a Git LFS pointer, a PyTorch checkpoint, a truncated
/// model.
Graph read_onnx(const std::filesystem::path& path);

}  // namespace kernfit
