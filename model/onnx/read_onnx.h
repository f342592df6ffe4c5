#pragma once

#include <filesystem>

#include "model/graph/graph.h"

namespace kernfit {

struct QdqPlan;

/// Reads a model's structure, with its functions inlined and its nodes sorted, and its small constants.
/// Throws InputError that says what the file is instead: a Git LFS pointer, a PyTorch checkpoint, a truncated
/// model. With `qdq`, it is read as that quantises it.
Graph read_onnx(const std::filesystem::path& path, const QdqPlan* qdq = nullptr);

/// The bytes of that quantised model as one standard file. Throws InputError where its opset is too old for
/// that, or it is too large.
std::string quantized_onnx(const std::filesystem::path& path, const QdqPlan& qdq);

}  // namespace kernfit
