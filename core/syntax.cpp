
#include <algorithm>
#include <cctype>

#include "core/typing.h"

namespace kernfit {
namespace {

std::size_t string_length(std::string_view text) {
  const std::string quote(text.starts_with(std::string(3, text[0])) ? 3 : 1, text[0]);
  std::size_t end = quote.size();
  while (end < text.size() && !text.substr(end).starts_with(quote))
    end += text[0] == '"' && text[end] == '\\' ? 2 : 1;
  // TOML lets a multi-line string end in quotes of its own.
  return quote.size() == 1 ? end + 1 : text.find_first_not_of(text[0], end);
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return string_length(text);
  if (text[0] == '#' || text.starts_with("//")) return text.find('\n');
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size()) + 2;
  const auto* end = std::ranges::find_if_not(text, [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '.' || letter == '-';
  });
  return end != text.begin() ? static_cast<std::size_t>(end - text.begin()) : first_character(text).size();
}

}  // namespace

std::string_view take_token(std::string_view& text) {
  const std::string_view token = text.substr(0, token_length(text));
  text.remove_prefix(token.size());
  return token;
}

std::string plain_syntax(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view token = take_token(text);
    if ((token[0] & 0x80) == 0) {
      result += token;
      continue;
    }
    const std::string plain = plain_typing(token);
    result += plain;
    // A string that a curly quote opens ends at a curly or a straight one.
    for (bool in_string = plain == "\"" || plain == "'"; in_string && !text.empty();) {
      const std::string_view next =
          plain == "\"" && text[0] == '\\' ? text.substr(0, 2) : first_character(text);
      text.remove_prefix(next.size());
      in_string = plain_typing(next) != plain;
      result += in_string ? next : plain;
    }
  }
  return result;
}

}  // namespace kernfit
