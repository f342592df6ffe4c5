#include "core/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/terminal.h"
#include "core/typing.h"

namespace kernfit {
namespace {

constexpr std::size_t kLongestQuote = 200;

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

bool is_blank(std::string_view text) {
  return plain_typing(text).find_first_not_of(" \t\n\v\f\r") == std::string::npos;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(first_character(text))) text.remove_prefix(first_character(text).size());
  // In UTF-8, no blank character has more than three bytes.
  for (std::size_t last = 1; last <= std::min<std::size_t>(3, text.size()); ++last) {
    if (is_blank(text.substr(text.size() - last))) text.remove_suffix(std::exchange(last, 0));
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    std::size_t end = 1;
    while (end < text.size() && !is_blank(first_character(text.substr(end)))) ++end;
    words.push_back(text.substr(0, end));
  }
  return words;
}

std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const std::size_t found = text.find(start);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + start.size());
  return text.substr(0, text.find(end));
}

std::string name_key(std::string_view name) {
  std::string key = lower_case(plain_typing(trim(name)));
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return key;
}

std::optional<std::int64_t> parse_integer(std::string_view text) { return parse_whole<std::int64_t>(text); }

std::optional<double> parse_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string suggest(std::string_view typed, const std::vector<std::string>& known) {
  const std::string key = name_key(typed.substr(0, kLongestQuote));
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& name : known) {
    const std::string other = name_key(name);
    const bool contained = std::min(key.size(), other.size()) >= 3 &&
                           (other.find(key) != std::string::npos || key.find(other) != std::string::npos);
    const std::size_t distance = contained ? 1 : edit_distance(key, other);
    if (distance <= (key.size() + 1) / 3) ranked.emplace_back(distance, name);
  }
  if (ranked.empty()) return fmt::format("choose from {}", fmt::join(known, ", "));
  std::ranges::sort(ranked);
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : ranked) {
    if (distance == ranked.front().first && nearest.size() < 5) nearest.push_back(name);
  }
  return fmt::format("did you mean {}?", fmt::join(nearest, " or "));
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text.substr(0, kLongestQuote)) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return without_controls(result) + (text.size() > kLongestQuote ? "..." : "");
}

std::int64_t cuda_version_of(std::string_view text) {
  const auto parts = split(text, '.');
  return 1000 * parse_integer(parts.front()).value_or(0) + 10 * parse_integer(parts.back()).value_or(0);
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("+,-./:=_", std::string(1, static_cast<char>(letter)));
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string cuda_version_text(std::int64_t version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace kernfit
