#include "interop/t1/kernel_source.h"

#include <algorithm>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "interop/t1/fills.h"
#include "interop/t1/parameters.h"

namespace kernfit::t1 {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<std::string_view>;

constexpr std::size_t kMostHeaders = 1000;
constexpr std::string_view kWordLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// A T1 file may come from anyone, and some of nvcc's options run programs, so only those that shape device
// code are passed on. The others here concern the host's code or the architecture, which the target decides.
const Names kWithValue = {"std", "maxrregcount", "ftz", "prec-div", "prec-sqrt", "fmad"};
const Names kForPtxas = {"O0",   "O1",   "O2",           "O3",          "v",
                         "dlcm", "dscm", "maxrregcount", "warn-spills", "warn-lmem-usage"};
const Names kSwitches = {"use_fast_math", "restrict", "extra-device-vectorization", "w", "disable-warnings"};
const Names kIgnoredWithValue = {"arch",      "gpu-architecture", "code", "gencode", "generate-code",
                                 "Xcompiler", "compiler-options"};
const Names kIgnoredSwitches = {
    "O0", "O1", "O2", "O3", "g", "lineinfo", "generate-line-info", "Wall", "Wno-deprecated-gpu-targets"};

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

struct Option {
  std::string name;
  std::optional<std::string> value;
};

Option split_option(const std::string& word) {
  if (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I"))
    return {word.substr(1, 1),
            trim(word.substr(2)).empty() ? std::nullopt : std::optional(std::string(trim(word.substr(2))))};
  const std::size_t start = std::min(word.find_first_not_of('-'), word.size());
  const std::size_t end = word.find_first_of("= ");
  return {word.substr(start, end - start),
          end == std::string::npos ? std::nullopt : std::optional(word.substr(end + 1))};
}

/// nvcc hands its arguments to a shell.
bool is_plain(std::string_view value) {
  return std::ranges::all_of(value, [](char letter) {
    return contains(kWordLetters, {&letter, 1}) || contains("+-=,", {&letter, 1});
  });
}

bool takes_value(const std::string& name) {
  return is_among(name, {"I", "include-path", "D", "define-macro", "U", "undefine-macro", "Xptxas",
                         "ptxas-options"}) ||
         is_among(name, kWithValue) || is_among(name, kIgnoredWithValue);
}

/// The option as NVRTC and nvcc both take it; "" for one that is ignored, and nullopt for one that is
/// refused.
std::optional<std::string> passed_on(const std::string& name, const std::string& value,
                                     const fs::path& folder) {
  if (name.empty() || is_among(name, kIgnoredWithValue) || is_among(name, kIgnoredSwitches)) return "";
  if (name == "I" || name == "include-path") return "-I" + (folder / value).string();
  if (name == "D" || name == "define-macro") {
    const std::string macro = value.substr(0, value.find_first_of("=("));
    return is_identifier(macro) && macro != "__CUDA_ARCH__" && is_macro_text(value)
               ? std::optional("-D" + value)
               : std::nullopt;
  }
  if (!is_plain(value)) return std::nullopt;
  if (name == "U" || name == "undefine-macro") return "-U" + value;
  if (is_among(name, kWithValue)) return "--" + name + "=" + value;
  if (is_among(name, kSwitches)) return (name == "w" ? "-" : "--") + name;
  const auto is_for_ptxas = [](std::string_view part) {
    return is_among(split_option(std::string(part)).name, kForPtxas);
  };
  if ((name == "Xptxas" || name == "ptxas-options") && std::ranges::all_of(split(value, ','), is_for_ptxas))
    return "--ptxas-options=" + value;
  return std::nullopt;
}

std::vector<std::string> read_options(const std::vector<Entry>& words, const fs::path& folder) {
  std::vector<std::string> options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    auto [name, value] = split_option(word->text());
    if (!value && takes_value(name)) {
      if (word + 1 == words.end()) word->refuse("this option needs a value");
      value = (++word)->text();
    }
    const std::optional<std::string> option = passed_on(name, value.value_or(""), folder);
    if (!option)
      word->refuse(fmt::format("'{}' is not among the options that are passed on; see docs/own-kernels.md",
                               printable(word->text())));
    if (!option->empty()) options.push_back(*option);
  }
  return options;
}

/// The words after `#`, for a preprocessor line.
std::vector<std::string_view> directive_in(std::string_view line) {
  return trim(line).starts_with('#') ? split_words(trim(line).substr(1)) : std::vector<std::string_view>();
}

void append_headers(std::string_view text, std::vector<fs::path> folders, std::set<fs::path>& seen,
                    std::string& all) {
  for (const std::string_view line : split(text, '\n')) {
    const auto words = directive_in(line);
    if (words.empty() || !words[0].starts_with("include")) continue;
    const std::string_view name = contains(line, "\"") ? between(line, "\"", "\"") : between(line, "<", ">");
    std::error_code unreadable;
    const auto folder = std::ranges::find_if(
        folders, [&](const fs::path& one) { return fs::is_regular_file(one / name, unreadable); });
    if (folder == folders.end() || seen.size() == kMostHeaders) continue;
    const auto [path, is_new] = seen.insert(fs::canonical(*folder / name));
    if (!is_new) continue;
    const std::string header = read_text_file(*path);
    all += header;
    std::vector<fs::path> inner = folders;
    inner.insert(inner.begin(), path->parent_path());
    append_headers(header, std::move(inner), seen, all);
  }
}

}  // namespace

std::string macro_text(const KnobValue& value) {
  if (const auto* number = std::get_if<double>(&value)) {
    const std::string text = fmt::format("{}", *number);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

std::string with_values(std::string_view text, const Config& defines) {
  std::string result;
  while (!text.empty()) {
    const std::string_view word =
        text.substr(0, std::max<std::size_t>(text.find_first_not_of(kWordLetters), 1));
    const auto define = defines.find(word);
    result += define != defines.end() ? macro_text(define->second) : word;
    text.remove_prefix(word.size());
  }
  return result;
}

std::string define_lines(const Config& config) {
  std::string lines;
  for (const auto& [name, value] : config) lines += fmt::format("#define {} {}\n", name, macro_text(value));
  return lines;
}

std::string KernelSource::under(const Config& defines) const {
  std::string source = define_lines(defines) + std::string(kFirstLine);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    const auto words = directive_in(line);
    if (words.size() < 3 || words[0] != "pragma" || words[1] != "unroll") {
      source += line;
      continue;
    }
    // nvcc expands no macro in a pragma. A factor of 0 leaves the choice to the compiler, as in Kernel Tuner.
    source += with_values(words[2], defines) == "0" ? "\n" : with_values(line, defines);
  }
  return source;
}

std::string KernelSource::kernel_under(const Config& defines) const { return with_values(kernel, defines); }

KernelSource read_kernel_source(const Entry& kernel, const fs::path& folder) {
  if (const auto language = kernel.find("Language"); language && name_key(language->text()) != "cuda") {
    language->refuse(fmt::format("only CUDA kernels can be tuned, and this one is {}; --replay takes any",
                                 printable(language->text())));
  }
  KernelSource source{.path = find_named_file(kernel.at("KernelFile"), folder),
                      .kernel = kernel.at("KernelName").text(),
                      .options = read_options(kernel.elements_at("CompilerOptions"), folder)};
  source.text = source.with_headers = read_text_file(source.path);
  if (trim(source.text).empty() || contains(source.text, {"\0", 1}))
    kernel.at("KernelFile").refuse(fmt::format("{} holds no CUDA source", source.path.string()));

  std::vector<fs::path> folders = {source.path.parent_path()};
  for (const std::string& option : source.options) {
    if (option.starts_with("-I")) folders.emplace_back(option.substr(2));
  }
  std::set<fs::path> seen;
  append_headers(source.text, folders, seen, source.with_headers);
  return source;
}

}  // namespace kernfit::t1
