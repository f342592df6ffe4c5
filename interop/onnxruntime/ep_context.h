#pragma once

// EPContext nodes, each of which holds a bundle or names its file. A node's inputs and outputs are the
// bundle's, in its order.

#include "core/files.h"
#include "interop/onnxruntime/options.h"

namespace kernfit::ort {

/// Whether it is one that this provider wrote.
bool is_context_node(const OrtNode* node);

/// The file of the node's bundle. An embedded one is written to `scratch`. Throws InputError.
std::filesystem::path bundle_of(const OrtNode* node, const std::filesystem::path& model,
                                const Options& options, const TemporaryFolder& scratch);

/// Unless the bundle is embedded, it is copied beside the EPContext model. `model` is the original.
OrtNode* new_context_node(const std::string& name, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs, const std::filesystem::path& bundle,
                          const std::filesystem::path& model, const Options& options);

}  // namespace kernfit::ort
