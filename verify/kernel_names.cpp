#include "verify/kernel_names.h"

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cctype>

#include "core/text.h"

namespace kernfit {
namespace {

/// The position of the `open` that matches the text's last character.
std::size_t opening_of(std::string_view text, char open) {
  int depth = 0;
  for (std::size_t i = text.size(); i-- > 0;) {
    depth += (text[i] == text.back() ? 1 : 0) - (text[i] == open ? 1 : 0);
    if (depth == 0) return i;
  }
  return text.size();
}

std::string without_arguments(const std::string& name) {
  return name.ends_with('>') ? name.substr(0, opening_of(name, '<')) : name;
}

std::string without_namespaces(const std::string& name) {
  const std::size_t last = without_arguments(name).rfind("::");
  return last == std::string::npos ? name : name.substr(last + 2);
}

/// Without spaces, and without the `u` and `l` that the demangler puts after numbers.
std::string comparable(std::string_view text) {
  if (text.starts_with("void ")) text.remove_prefix(5);
  std::string plain;
  bool in_name = false;
  bool in_number = false;
  for (const char letter : text) {
    if (in_number && contains("uUlL", {&letter, 1})) continue;
    const auto code = static_cast<unsigned char>(letter);
    in_number = !in_name && std::isdigit(code) != 0;
    in_name = !in_number && (std::isalnum(code) != 0 || letter == '_');
    if (letter != ' ') plain += letter;
  }
  return plain;
}

}  // namespace

std::string demangled(const std::string& symbol) {
  // The demangler would also take a kernel named `f` for the type float.
  return symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
}

std::string common_signature(const std::string& symbol) {
  // nvcc's is `&_INTERNAL_1a2b::twice`, and Clang's `&(twice(float))`. Both become `&twice`.
  std::string name = demangled(symbol);
  for (std::size_t at = 0; (at = name.find("&_INTERNAL_", at)) != std::string::npos;) {
    const std::size_t end = name.find("::", ++at);
    if (end != std::string::npos) name.erase(at, end + 2 - at);
  }
  for (std::size_t at = 0; (at = name.find("))", at)) != std::string::npos; ++at) {
    const std::size_t open = opening_of(std::string_view(name).substr(0, at + 2), '(');
    if (open == 0 || open > at || name[open - 1] != '&') continue;
    const std::size_t parameters = opening_of(std::string_view(name).substr(0, at + 1), '(');
    name.erase(parameters, at + 2 - parameters).erase(open, 1);
    at = open;
  }
  return name;
}

std::string kernel_name(const std::string& symbol) {
  std::string name = demangled(symbol);
  if (name.ends_with(')')) name.resize(opening_of(name, '('));
  return name.starts_with("void ") ? name.substr(5) : name;
}

std::string bare_name(const std::string& symbol) {
  const std::string name = without_arguments(without_namespaces(kernel_name(symbol)));
  // A function template's result comes before its name.
  return name.substr(name.rfind(' ') + 1);
}

std::vector<std::string> match_kernels(const std::vector<std::string>& symbols, std::string_view typed) {
  using Spelling = std::string (*)(const std::string&);
  const std::initializer_list<Spelling> spellings = {
      [](const std::string& symbol) { return symbol; },
      demangled,
      kernel_name,
      [](const std::string& symbol) { return without_namespaces(kernel_name(symbol)); },
      [](const std::string& symbol) { return without_arguments(kernel_name(symbol)); },
      bare_name};
  std::vector<std::string> matches;
  for (const Spelling spelling : spellings) {
    std::ranges::copy_if(symbols, std::back_inserter(matches), [&](const std::string& symbol) {
      return comparable(spelling(symbol)) == comparable(trim(typed));
    });
    if (!matches.empty()) break;
  }
  return matches;
}

std::string choose_kernel(const std::vector<std::string>& symbols, std::string_view typed,
                          const std::string& file) {
  constexpr std::size_t kMostListed = 30;
  if (symbols.empty())
    throw input_error(
        "{} has no kernel; name a template with its arguments, as in --kernel 'scale<float, 4>'", file);
  const std::vector<std::string> matches = typed.empty() ? symbols : match_kernels(symbols, typed);
  if (matches.size() == 1) return matches.front();
  std::string list;
  const std::vector<std::string>& listed = matches.empty() ? symbols : matches;
  for (std::size_t i = 0; i < std::min(listed.size(), kMostListed); ++i)
    list += "\n  " + printable(demangled(listed[i]));
  if (listed.size() > kMostListed) list += fmt::format("\n  and {} more", listed.size() - kMostListed);
  if (matches.empty()) throw input_error("{} has no kernel '{}'; it has:{}", file, printable(typed), list);
  throw input_error("{} has {} such kernels; choose one with --kernel:{}", file, matches.size(), list);
}

bool is_template_instance(std::string_view typed) {
  const auto is_allowed = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_:<>, *-", {&letter, 1});
  };
  return trim(typed).ends_with('>') && std::ranges::all_of(typed, is_allowed);
}

}  // namespace kernfit
