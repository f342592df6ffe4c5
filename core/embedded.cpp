#include "core/embedded.h"

#include <algorithm>
#include <set>
#include <stdexcept>

namespace kernfit {
namespace {

void append_once(EmbeddedFiles files, std::string_view path, std::set<std::string_view>& seen,
                 std::string& out) {
  if (!seen.insert(path).second) return;
  const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
  if (file == files.end()) throw std::logic_error("no embedded file " + std::string(path));

  constexpr std::string_view kInclude = "#include \"";
  for (std::string_view rest = file->text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.starts_with(kInclude)) {
      append_once(files, line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), seen, out);
    } else if (line != "#pragma once" && !(line.empty() && (out.empty() || out.ends_with("\n\n")))) {
      out.append(line) += '\n';
    }
  }
}

}  // namespace

std::string amalgamate(EmbeddedFiles files, const std::vector<std::string_view>& paths) {
  std::set<std::string_view> seen;
  std::string out;
  for (const std::string_view path : paths) append_once(files, path, seen, out);
  return out;
}

}  // namespace kernfit
