#include "verify/ptx/ptx_module.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"

namespace kernfit {
namespace {

/// With comments blanked out, and lines where they were.
std::string without_comments(std::string_view text) {
  std::string plain(text);
  for (std::size_t i = 0; i + 1 < plain.size(); ++i) {
    if (plain[i] == '"') i = std::min(plain.find_first_of("\"\n", i + 1), plain.size());
    if (i + 1 >= plain.size() || plain[i] != '/' || (plain[i + 1] != '/' && plain[i + 1] != '*')) continue;
    const bool block = plain[i + 1] == '*';
    const std::size_t found = block ? plain.find("*/", i + 2) : plain.find('\n', i);
    for (const std::size_t end = found == std::string::npos ? plain.size() : found + (block ? 2 : 0); i < end;
         ++i) {
      if (plain[i] != '\n') plain[i] = ' ';
    }
    --i;
  }
  return plain;
}

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_$%.:@!", {&letter, 1});
}

/// Names, numbers and directives, and the marks that give structure.
std::vector<std::string_view> tokens_of(std::string_view line) {
  std::vector<std::string_view> tokens;
  for (std::size_t i = 0; i < line.size();) {
    std::size_t end = i;
    while (end < line.size() && is_word_letter(line[end])) ++end;
    if (end > i || contains("{}();=", line.substr(i, 1)))
      tokens.push_back(line.substr(i, std::max(end, i + 1) - i));
    i = std::max(end, i + 1);
  }
  return tokens;
}

int small_integer(const std::vector<std::string_view>& words, std::size_t index) {
  const std::int64_t value = index < words.size() ? parse_integer(words[index]).value_or(0) : 0;
  return static_cast<int>(std::clamp<std::int64_t>(value, 0, INT32_MAX));
}

/// From `.align 4 .b8 name[16]`.
PtxModule::Variable variable_of(std::span<const std::string_view> words) {
  PtxModule::Variable variable{.bytes = 1};
  for (const std::string_view word : words) {
    if (word == ";" || word == "=") break;
    const auto number = parse_integer(word);
    if (word.starts_with('.') && word.size() > 2) {
      variable.bytes = parse_integer(word.substr(2)).value_or(8) / 8;
    } else if (!number) {
      variable.name = word;
    } else if (!variable.name.empty()) {
      variable.bytes = saturating_multiply(variable.bytes, *number);
    }
  }
  return variable;
}

/// A path in a `.file` directive has its bytes beyond ASCII in octal.
std::string unescaped(std::string_view text) {
  std::string path;
  for (; !text.empty(); text.remove_prefix(1)) {
    unsigned char byte = 0;
    if (text[0] == '\\' && text.size() > 3 &&
        std::from_chars(&text[1], &text[3] + 1, byte, 8).ptr == &text[3] + 1) {
      path += static_cast<char>(byte);
      text.remove_prefix(3);
    } else {
      path += text[0];
    }
  }
  return path;
}

}  // namespace

PtxModule::PtxModule(std::string_view text) : text_(without_comments(text)) {
  Cursor cursor;
  std::vector<std::string_view> declaration;
  int number = 0;
  for (const std::string_view line : split(text_, '\n')) {
    const std::vector<std::string_view> words = tokens_of(line);
    if (read_line_directive(words, line, ++number, cursor)) continue;
    read_variables(words);
    for (const std::string_view word : words) {
      const auto offset = static_cast<std::size_t>(word.data() - text_.data());
      if (cursor.depth > 0) {
        if (cursor.function != nullptr) cursor.function->body_end = offset;
        read_code(word, cursor);
        continue;
      }
      declaration.push_back(word);
      if (word == "{" || word == ";") read_declaration(std::exchange(declaration, {}), cursor);
      if (cursor.function == nullptr) continue;
      cursor.function->body_start = cursor.function->body_end = offset + 1;
      cursor.function->body_line = number;
    }
  }
}

void PtxModule::read_variables(const std::vector<std::string_view>& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word != ".shared" && *word != ".const") continue;
    const auto added = variables_.emplace(*word, variable_of(std::span(word + 1, words.end())));
    if (*word == ".shared" && words.front() == ".extern") dynamic_shared_.insert(added->second.name);
  }
}

bool PtxModule::read_line_directive(const std::vector<std::string_view>& words, std::string_view line,
                                    int number, Cursor& cursor) {
  if (words.size() < 2) return false;
  if (words[0] == ".target" && target_.empty()) target_ = words[1];
  if (words[0] == ".version" && words[1].size() < 8) version_ = cuda_version_of(words[1]);
  if (words[0] == ".file") files_[small_integer(words, 1)] = unescaped(between(line, "\"", "\""));
  if (words[0] != ".loc") return words[0] == ".file";

  // For code from a header, the line that called it says more.
  const auto inlined = static_cast<std::size_t>(std::ranges::find(words, "inlined_at") - words.begin());
  const Location own = {small_integer(words, 1), small_integer(words, 2)};
  const bool foreign = inlined < words.size() && small_integer(words, inlined + 1) != own.first;
  origins_[number] = cursor.location =
      foreign ? Location{small_integer(words, inlined + 1), small_integer(words, inlined + 2)} : own;
  if (cursor.function != nullptr) {
    if (cursor.function->lines.empty()) cursor.function->start = own;
    cursor.function->lines.insert(own);
  }
  return true;
}

void PtxModule::read_declaration(const std::vector<std::string_view>& words, Cursor& cursor) {
  cursor = {.depth = words.back() == "{" ? 1 : 0};
  auto word = std::ranges::find_if(
      words, [](std::string_view token) { return token == ".entry" || token == ".func"; });
  if (word == words.end()) return;
  const bool is_kernel = *word == ".entry";
  // The name is the first word that is neither a directive nor among a function's results.
  for (int parentheses = 0;
       word != words.end() && (parentheses > 0 || word->starts_with('.') || *word == "("); ++word) {
    parentheses += (*word == "(" ? 1 : 0) - (*word == ")" ? 1 : 0);
  }
  if (word == words.end()) return;
  Function& function = functions_[std::string(*word)];
  if (cursor.depth == 0) return;
  function.defined = true;
  function.is_kernel = is_kernel;
  cursor.function = &function;
  if (is_kernel) kernel_names_.emplace_back(*word);
}

void PtxModule::read_code(std::string_view word, Cursor& cursor) {
  if (word == "{" || word == "}") {
    cursor.depth += word == "{" ? 1 : -1;
    if (cursor.depth == 0) cursor.function = nullptr;
  } else if (word == ";") {
    cursor.in_statement = false;
  } else if (cursor.function != nullptr && cursor.in_statement) {
    cursor.function->words.emplace(word);
  } else if (cursor.function != nullptr && !word.starts_with('@') && !word.ends_with(':')) {
    cursor.function->instructions.emplace(word, cursor.location);
    cursor.in_statement = true;
  }
}

SourceLine PtxModule::source_line(Location location) const {
  const auto file = files_.find(location.first);
  return file != files_.end() ? SourceLine{file->second, location.second} : SourceLine{};
}

SourceLine PtxModule::origin_of(int ptx_line) const {
  const auto after = origins_.upper_bound(ptx_line);
  return after == origins_.begin() ? SourceLine{} : source_line(std::prev(after)->second);
}

PtxKernel PtxModule::kernel(const std::string& name) const {
  PtxKernel kernel;
  kernel.symbols.insert(name);
  for (std::vector<std::string> pending = {name}; !pending.empty();) {
    const auto found = functions_.find(pending.back());
    pending.pop_back();
    if (found == functions_.end()) continue;
    const Function& function = found->second;
    if (function.is_kernel && found->first != name) continue;
    if (found->first == name) kernel.start = source_line(function.start);
    kernel.calls_unknown_code |=
        !function.defined && found->first != "vprintf" && found->first != "__assertfail";
    for (const auto& [instruction, location] : function.instructions)
      kernel.instructions.emplace(instruction, source_line(location));
    for (const Location& location : function.lines) kernel.lines.insert(source_line(location));
    for (const std::string& word : function.words) {
      if (word.starts_with('%')) kernel.special_registers.insert(word);
      if (!word.starts_with('%') && kernel.symbols.insert(word).second) pending.push_back(word);
    }
  }
  for (const char* indirect : {".callprototype", ".calltargets"}) {
    kernel.calls_unknown_code |= kernel.instructions.contains(indirect) || kernel.symbols.contains(indirect);
  }
  kernel.recursive = recursive_function(name);
  kernel.uses_dynamic_shared = std::ranges::any_of(
      dynamic_shared_, [&](const std::string& array) { return kernel.symbols.contains(array); });
  return kernel;
}

std::string PtxModule::recursive_function(const std::string& kernel) const {
  // True while a function is on the path from the kernel. An entry with `true` leaves that function.
  std::map<std::string, bool> is_open;
  for (std::vector<std::pair<std::string, bool>> pending = {{kernel, false}}; !pending.empty();) {
    const auto [name, leaves] = pending.back();
    pending.pop_back();
    if (leaves) is_open[name] = false;
    if (!functions_.contains(name) || !is_open.try_emplace(name, true).second) continue;
    pending.emplace_back(name, true);
    for (const std::string& callee : functions_.at(name).words) {
      // To name a kernel is to launch it, on a stack of its own.
      if (!functions_.contains(callee) || functions_.at(callee).is_kernel) continue;
      if (is_open.contains(callee) && is_open[callee]) return callee;
      pending.emplace_back(callee, false);
    }
  }
  return "";
}

std::vector<PtxStatement> PtxModule::statements(const std::string& name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) return {};
  const Function& function = found->second;
  return read_statements(
      std::string_view(text_).substr(function.body_start, function.body_end - function.body_start),
      function.body_line);
}

std::vector<PtxModule::Variable> PtxModule::variables(const std::string& space) const {
  std::vector<Variable> found;
  for (auto [entry, end] = variables_.equal_range(space); entry != end; ++entry)
    found.push_back(entry->second);
  std::ranges::stable_sort(found, std::greater(), &Variable::bytes);
  return found;
}

}  // namespace kernfit
