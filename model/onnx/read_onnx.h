#pragma once

#include <filesystem>

#include "model/graph/graph.h"

namespace kernfit {

/// Whether Tensor::load is to work. Tuning needs no weights.
enum class Weights { Drop, Keep };

/// Reads a model's structure and its small constants. External weights are never opened.
/// Throws InputError that says what the file is instead: a Git LFS pointer, a PyTorch checkpoint, a truncated
/// model.
Graph read_onnx(const std::filesystem::path& path, Weights weights = Weights::Drop);

}  // namespace kernfit
