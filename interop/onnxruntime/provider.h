#pragma once

#include <set>

#include "interop/onnxruntime/fused_node.h"

namespace kernfit::ort {

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  explicit Provider(Setting setting);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void claim_buildable(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void report(const std::vector<std::string>& left);
  /// Also gives an EPContext node, if the session writes such a model.
  std::unique_ptr<FusedNode> compile(const OrtGraph* graph, const OrtNode* fused, OrtNode*& context_node);
  Part take_part(const OrtNode* fused);
  [[nodiscard]] std::optional<double> tuning_seconds_for(const Part& part) const;

  Setting setting_;
  /// Those that are claimed and not yet compiled, by the name of their first output.
  std::map<std::string, Part> parts_;
  std::int64_t tasks_ = 0;
  bool has_context_ = false;
  /// ONNX Runtime asks again after it has inlined functions.
  std::set<std::string> reported_;
  /// ONNX Runtime would only log an error while nodes are claimed, and go on without the provider. So it is
  /// kept for when they are compiled.
  std::exception_ptr failure_;
};

}  // namespace kernfit::ort
