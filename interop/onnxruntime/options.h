#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "interop/onnxruntime/ort.h"

namespace kernfit::ort {

/// The least and the most of a size.
using Range = std::pair<std::int64_t, std::int64_t>;

/// The provider's options, which docs/onnxruntime.md lists, and those of the session's that concern it.
struct Options {
  /// Throws InputError for an unknown option or a bad value.
  Options(const OrtSessionOptions* session, int device);

  /// For every command that takes a model, and for those that build one.
  std::vector<std::string> model_flags;
  std::vector<std::string> build_flags;
  std::optional<double> tuning_seconds;
  bool allow_untuned = false;
  bool emulate = false;
  std::optional<Range> batch;
  std::map<std::string, std::vector<Range>> shapes;

  bool may_compile = true;
  bool writes_context = false;
  bool embeds_context = false;
  /// Of the EPContext model. It may be empty.
  std::filesystem::path context_path;
  std::string context_prefix;

 private:
  void take(const std::string& key, const std::string& value);
};

}  // namespace kernfit::ort
