
#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.h"
#include "interop/t1/syntax.h"

namespace kernfit::python {
namespace {

constexpr std::size_t kLongestText = 100000;
constexpr std::size_t kLongestString = 1000;
constexpr std::array<std::string_view, 7> kKeywords = {"and", "or", "not", "in", "if", "else", "for"};
constexpr std::array<std::string_view, 8> kPairs = {"**", "//", "<<", ">>", "<=", ">=", "==", "!="};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word(char letter) {
  return is_digit(letter) || letter == '_' || letter == '.' ||
         ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

/// A number, a keyword or a dotted name.
std::string_view word_at(std::string_view rest, bool is_number) {
  const bool is_hex = rest.starts_with("0x") || rest.starts_with("0X");
  std::size_t end = 1;
  for (; end < rest.size(); ++end) {
    const bool signs_exponent =
        is_number && !is_hex && (rest[end] == '-' || rest[end] == '+') && (rest[end - 1] | 0x20) == 'e';
    if (!is_word(rest[end]) && !signs_exponent) break;
  }
  return rest.substr(0, end);
}

Value number_of(std::string_view word, std::size_t column) {
  std::string digits = lower_case(word);
  std::erase(digits, '_');
  const int base = digits.starts_with("0x")   ? 16
                   : digits.starts_with("0b") ? 2
                   : digits.starts_with("0o") ? 8
                                              : 10;
  const char* end = digits.data() + digits.size();
  std::int64_t integer = 0;
  const auto [stop, error] = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, integer, base);
  if (error == std::errc() && stop == end) return integer;
  if (const auto number = base == 10 ? parse_number(digits) : std::nullopt) return *number;
  fail_at(column, fmt::format("'{}' is no number", printable(word)));
}

Token string_at(std::string_view rest, std::size_t column) {
  std::string text;
  for (std::size_t i = 1; i < rest.size() && text.size() <= kLongestString; ++i) {
    if (rest[i] == rest[0]) return {Token::Kind::Literal, rest.substr(0, i + 1), column, std::move(text)};
    const bool is_escaped = rest[i] == '\\';
    i += is_escaped ? 1 : 0;
    if (is_escaped && (i == rest.size() || !contains("\\'\"", rest.substr(i, 1))))
      fail_at(column + i, "a string may escape only quotes and the backslash");
    if (static_cast<unsigned char>(rest[i]) < ' ') fail_at(column + i, "a string holds a control character");
    text += rest[i];
  }
  fail_at(column, fmt::format("a string does not end within {} characters", kLongestString));
}

Token token_at(std::string_view rest, std::size_t column) {
  if (rest[0] == '"' || rest[0] == '\'') return string_at(rest, column);
  if (is_digit(rest[0]) || rest[0] == '.') {
    const std::string_view word = word_at(rest, true);
    return {Token::Kind::Literal, word, column, number_of(word, column)};
  }
  if (is_word(rest[0])) {
    const std::string_view word = word_at(rest, false);
    if (word == "True" || word == "true") return {Token::Kind::Literal, word, column, true};
    if (word == "False" || word == "false") return {Token::Kind::Literal, word, column, false};
    return {std::ranges::count(kKeywords, word) > 0 ? Token::Kind::Symbol : Token::Kind::Name, word, column};
  }
  const std::string_view pair = rest.substr(0, 2);
  if (std::ranges::count(kPairs, pair) > 0) return {Token::Kind::Symbol, pair, column};
  if (pair == "&&" || pair == "||" || rest[0] == '!')
    fail_at(column, "this is Python, so write 'and', 'or' and 'not'");
  if (rest[0] == '=') fail_at(column, "write '==' to compare");
  return {Token::Kind::Symbol, rest.substr(0, 1), column};
}

}  // namespace

void fail_at(std::size_t column, std::string_view message) {
  throw Error(fmt::format("column {}: {}", column, message));
}

std::vector<Token> tokenize(std::string_view text) {
  if (text.size() > kLongestText)
    throw Error(fmt::format("an expression has at most {} characters", kLongestText));
  std::vector<Token> tokens;
  for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest.substr(tokens.back().text.size())))
    tokens.push_back(token_at(rest, static_cast<std::size_t>(rest.data() - text.data()) + 1));
  tokens.push_back({.column = text.size() + 1});
  return tokens;
}

}  // namespace kernfit::python
