#pragma once

#include <string>
#include <string_view>

namespace kernfit::cli {

/// A kind of file that a command writes, known by a text near its start.
struct FileKind {
  std::string_view name;
  std::string_view mark;
};

constexpr FileKind kBundleFile = {"a bundle", "KFBUNDLE"};

/// Whether there is a file that writing to `path` would destroy.
bool holds_data(const std::string& path);

/// Throws InputError if `path` holds a file of another kind. No command reads the kind that it writes, so
/// this protects its inputs too.
void require_replaceable(const std::string& path, const FileKind& kind);

}  // namespace kernfit::cli
