#include "core/toml_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "core/typing.h"
#include "kernfit/errors.h"

namespace kernfit {

namespace {

/// The length of the comment or the string at the start of the text, or else 1.
std::size_t token_length(std::string_view text) {
  if (text.starts_with('#')) return std::min(text.find('\n'), text.size());
  if (!text.starts_with('"') && !text.starts_with('\'')) return 1;
  const std::string quote(text.starts_with(std::string(3, text[0])) ? 3 : 1, text[0]);
  std::size_t end = quote.size();
  while (end < text.size() && !text.substr(end).starts_with(quote))
    end += text[0] == '"' && text[end] == '\\' ? 2 : 1;
  // A long string may end in quotes of its own.
  return std::min(quote.size() == 1 ? end + 1 : text.find_first_not_of(text[0], end), text.size());
}

toml::table parse_strictly(std::string_view text, const std::string& origin) {
  // toml++ limits nested values but recurses through dotted keys without a limit.
  constexpr int kMostDotsInKey = 32;
  int dots = 0;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(token_length(rest))) {
    if (contains("=,\n", rest.substr(0, 1))) dots = 0;
    if (rest.starts_with('.') && ++dots > kMostDotsInKey)
      throw InputError(fmt::format("{}: a key is nested more than {} deep", origin, kMostDotsInKey));
  }
  try {
    return toml::parse(text, std::string_view(origin));
  } catch (const toml::parse_error& error) {
    throw InputError(
        fmt::format("{}:{}: {}", origin, error.source().begin.line, printable(error.description())));
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& origin) {
  try {
    return parse_strictly(text, origin);
  } catch (const InputError&) {
    // Only as a second try, so that a valid file's strings stay as they are.
    return parse_strictly(plain_typing(text), origin);
  }
}

std::map<std::string, const toml::node*> toml_keys(const toml::table& table,
                                                   const std::vector<std::string>& known) {
  std::map<std::string, const toml::node*> values;
  for (const auto& [key, value] : table) {
    const auto name = std::ranges::find(known, name_key(key.str()), name_key);
    if (name == known.end())
      refuse_toml(value,
                  fmt::format("unknown key '{}'; {}", printable(key.str()), suggest(key.str(), known)));
    if (!values.emplace(*name, &value).second) refuse_toml(value, fmt::format("'{}' is given twice", *name));
  }
  return values;
}

std::int64_t toml_integer(const toml::node& node, std::string_view key, std::int64_t least,
                          std::int64_t most) {
  const std::optional<std::int64_t> value =
      node.is_number() ? node.value<std::int64_t>() : parse_integer(node.value_or(std::string_view()));
  if (!value || *value < least || *value > most)
    refuse_toml(node, fmt::format("'{}' must be a whole number from {} to {}", key, least, most));
  return *value;
}

void refuse_toml(const toml::node& node, std::string_view cause) {
  const toml::source_region& source = node.source();
  throw InputError(fmt::format("{}:{}: {}", source.path ? *source.path : "TOML", source.begin.line, cause));
}

}  // namespace kernfit
