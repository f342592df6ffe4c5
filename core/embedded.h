#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

/// A file of the source tree that is built into the program, so that nothing looks into a checkout.
struct EmbeddedFile {
  std::string_view path;
  std::string_view text;
};

/// A library's table of them. CMake's kernfit_embed defines the function that returns it.
using EmbeddedFiles = std::span<const EmbeddedFile>;

EmbeddedFiles target_files();

/// The files, in order, with each `#include "path"` of another embedded file replaced by its text, once.
std::string amalgamate(EmbeddedFiles files, const std::vector<std::string_view>& paths);

}  // namespace kernfit
