#pragma once

#include <filesystem>

#include "interop/t1/entry.h"

namespace kernfit::t1 {

/// A KernelSpecification's source, and how to compile it.
struct KernelSource {
  std::filesystem::path path;
  std::string text;
  /// The same, followed by every header that it includes from its own folders.
  std::string with_headers;
  /// It may name parameters, as in `scale<block_size>`.
  std::string kernel;
  std::vector<std::string> options;

  /// The text, after a `#define` for each entry and then kFirstLine.
  [[nodiscard]] std::string under(const Config& defines) const;
  [[nodiscard]] std::string kernel_under(const Config& defines) const;
};

constexpr std::string_view kFirstLine = "#line 1\n";

/// `folder` is the T1 file's. Throws InputError, also for a language other than CUDA.
KernelSource read_kernel_source(const Entry& kernel, const std::filesystem::path& folder);

/// A value as C source. A string is source already.
std::string macro_text(const KnobValue& value);
/// The text with each word that is defined replaced by its value.
std::string with_values(std::string_view text, const Config& defines);
/// A `#define` line for each entry.
std::string define_lines(const Config& config);

}  // namespace kernfit::t1
