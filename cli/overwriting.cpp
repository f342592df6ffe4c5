#include "cli/overwriting.h"

#include <fstream>

#include "core/files.h"
#include "core/output_file.h"
#include "core/text.h"

namespace kernfit::cli {

bool holds_data(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown) && std::filesystem::file_size(path, unknown) > 0 &&
         !std::filesystem::equivalent(path, OutputFile::kStandardOutput, unknown);
}

void require_replaceable(const std::string& path, const FileKind& kind) {
  if (!holds_data(path)) return;
  std::string start(1 << 16, '\0');
  start.resize(static_cast<std::size_t>(
      std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount()));
  if (start.starts_with(kind.mark)) return;
  // An editor may have saved a text in another encoding, and a formatter may have spaced it otherwise.
  const auto unspaced = [](std::string_view text) { return joined(split_words(text), ""); };
  const std::string text = plain_text(start);
  std::string_view rest = trim(text);
  while (rest.starts_with('#')) rest = trim(rest.substr(std::min(rest.find('\n'), rest.size())));
  if (unspaced(rest.substr(0, 1024)).starts_with(unspaced(kind.mark))) return;

  if (start.starts_with("SQLite format 3"))
    throw input_error("{} is a database, which the output would replace; name the log to read with --log",
                      path);
  throw input_error("{} exists and is not {}, so it is left as it is; choose another name, or remove it",
                    path, kind.name);
}

}  // namespace kernfit::cli
