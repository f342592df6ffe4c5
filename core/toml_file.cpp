#include "core/toml_file.h"

#include <algorithm>

#include "core/text.h"
#include "core/typing.h"

namespace kernfit {

toml::table parse_toml(std::string_view text, const std::string& origin) {
  const std::string plain = plain_syntax(text);
  // toml++ limits nested values but recurses through dotted keys without a limit.
  constexpr int kMostDotsInKey = 32;
  std::ptrdiff_t dots = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::string_view token = take_token(rest);
    if (contains("=,\n", token)) dots = 0;
    if (!contains("\"'#", token.substr(0, 1))) dots += std::ranges::count(token, '.');
    if (dots > kMostDotsInKey)
      throw input_error("{}: a key is nested more than {} deep", origin, kMostDotsInKey);
  }
  try {
    return toml::parse(plain, std::string_view(origin));
  } catch (const toml::parse_error& error) {
    throw input_error("{}:{}: {}", origin, error.source().begin.line, printable(error.description()));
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
  throw input_error("{}:{}: {}", source.path ? *source.path : "TOML", source.begin.line, cause);
}

}  // namespace kernfit
