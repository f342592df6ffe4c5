#pragma once

// What the provider reads of ONNX Runtime's graphs.

#include <optional>

#include "interop/onnxruntime/ort.h"

namespace kernfit::ort {

/// An optional operand that is left out is null.
using Values = std::vector<const OrtValueInfo*>;
using Nodes = std::vector<const OrtNode*>;

struct Dim {
  /// Negative where it is not fixed.
  std::int64_t size = -1;
  std::string symbol;
};

/// Each after those that it reads.
Nodes nodes_of(const OrtGraph* graph);
Values inputs_of(const OrtGraph* graph);
Values outputs_of(const OrtGraph* graph);
std::string model_path_of(const OrtGraph* graph);

Values inputs_of(const OrtNode* node);
/// What its subgraphs read of the graphs around them.
Values implicit_inputs_of(const OrtNode* node);
/// Both kinds, and none that is null.
Values operands_of(const OrtNode* node);
Values outputs_of(const OrtNode* node);
std::string name_of(const OrtNode* node);
std::string domain_of(const OrtNode* node);
/// With its domain in front, unless that is ONNX's own.
std::string op_of(const OrtNode* node);
bool has_provider(const OrtNode* node);
/// As the kernfit command names a node: "Conv node 'stem'".
std::string describe(const OrtNode* node);
/// Null if it has none of that name.
const OrtOpAttr* find_attribute(const OrtNode* node, const char* name);
/// Numbers as an array, and strings each with a zero after it if there are several.
std::string bytes_of(const OrtOpAttr* attribute, OrtOpAttrType type);

/// Empty for null.
std::string name_of(const OrtValueInfo* value);
bool is_constant(const OrtValueInfo* value);
/// ONNX's number for it, or 0 if the value is no tensor.
int element_type_of(const OrtValueInfo* value);
/// Nothing where even its rank is not known.
std::optional<std::vector<Dim>> dims_of(const OrtValueInfo* value);

}  // namespace kernfit::ort
