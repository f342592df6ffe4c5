#include "verify/project/compile_commands.h"

#include <algorithm>

#include "core/files.h"
#include "core/json_file.h"
#include "core/text.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestDatabase = std::uintmax_t{256} << 20;

std::string text_of(const Json& value, std::string_view what) {
  if (!value.is_string()) throw input_error("{} must be text", what);
  return std::string(value.get_string());
}

std::string member(const JsonObject& entry, std::string_view key) {
  if (!entry.contains(key)) throw input_error("it has no '{}'", key);
  return text_of(entry.at(key), fmt::format("'{}'", key));
}

/// Nothing for a source in another language.
std::optional<CompileCommand> command_of(const Json& json, const fs::path& database_folder) {
  if (!json.is_object()) throw InputError("it is no object");
  const JsonObject& entry = json.get_object();
  const fs::path folder = database_folder / member(entry, "directory");
  const fs::path file = (folder / member(entry, "file")).lexically_normal();
  const Json* arguments = entry.if_contains("arguments");
  std::vector<std::string> words;
  if (arguments != nullptr && arguments->is_array())
    words = mapped(arguments->get_array(), [](const Json& word) { return text_of(word, "each argument"); });
  const std::string command = words.empty() ? member(entry, "command") : joined(words, " ");
  const bool is_cuda = lower_case(file.extension().string()) == ".cu" || contains(command, " -x cu") ||
                       contains(command, " -x=cu");
  if (!is_cuda) return std::nullopt;
  return CompileCommand{file, read_nvcc_flags(words.empty() ? shell_words(command) : words, folder)};
}

}  // namespace

std::vector<CompileCommand> read_compile_commands(const fs::path& path) {
  const Json database = parse_json_file(read_text_file(path, kLargestDatabase), path.string());
  if (!database.is_array())
    throw input_error("{} is no compilation database, which is a list of commands", path.string());
  std::vector<CompileCommand> commands;
  std::map<std::string, std::vector<BuildFlags>> seen;
  std::size_t number = 0;
  for (const Json& entry : database.get_array()) {
    auto command = blaming(fmt::format("{}: entry {}", path.string(), ++number),
                           [&] { return command_of(entry, path.parent_path()); });
    if (!command || std::ranges::count(seen[command->file], command->flags) > 0) continue;
    seen[command->file].push_back(command->flags);
    commands.push_back(std::move(*command));
  }
  if (commands.empty()) throw input_error("{} compiles no CUDA source", path.string());
  return commands;
}

}  // namespace kernfit
