#include "core/typing.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>
#include <numeric>

#include "core/text.h"

namespace kernfit {
namespace {

std::string transliterated(std::string character) {
  // The C library has no form for the figure space and the left-to-right mark, and makes „ two commas.
  if (character == "\u2007") return " ";
  if (character == "\u200e") return "";
  if (character == "„") return "\"";

  thread_local const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("ASCII//TRANSLIT", "UTF-8"),
                                                                       iconv_close);
  std::array<char, 16> ascii{};
  char* input = character.data();
  char* output = ascii.data();
  std::size_t unread = character.size();
  std::size_t room = ascii.size();
  iconv(converter.get(), &input, &unread, &output, &room);
  const std::string plain(ascii.data(), output);
  // Letters and digits must not change: the Cyrillic с, which looks like c, would become s.
  const bool is_word = std::ranges::any_of(plain, [](char letter) { return std::isalnum(letter) != 0; });
  return unread > 0 || plain == "?" || (is_word && character != "×") ? character : plain;
}

}  // namespace

std::string_view first_character(std::string_view text) {
  std::size_t end = 1;
  while ((text[0] & 0xc0) == 0xc0 && end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
  return text.substr(0, end);
}

std::string plain_typing(std::string_view text) {
  std::string plain;
  for (std::string_view character; !text.empty(); text.remove_prefix(character.size())) {
    character = first_character(text);
    plain += character.size() == 1 ? std::string(character) : transliterated(std::string(character));
  }
  return plain;
}

std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> last = row;
  std::vector<std::size_t> before_last = row;
  for (std::size_t i = 1; i <= left.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= right.size(); ++j) {
      row[j] = std::min({last[j - 1] + (left[i - 1] == right[j - 1] ? 0 : 1), last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

std::pair<std::int64_t, std::int64_t> parse_range(std::string_view text) {
  const std::string plain = plain_typing(text);
  const std::size_t dots = plain.find("..");
  const auto number = [](std::string_view digits) { return parse_integer(trim(digits)).value_or(0); };
  return {number(plain.substr(0, dots)), number(dots == std::string::npos ? plain : plain.substr(dots + 2))};
}

std::vector<std::int64_t> parse_sizes(std::string_view text) {
  return mapped(parse_ranges(text),
                [](const auto& range) { return range.first == range.second ? range.first : 0; });
}

std::vector<std::pair<std::int64_t, std::int64_t>> parse_ranges(std::string_view text) {
  std::string list = lower_case(plain_typing(trim(text)));
  if ((list.starts_with('(') && list.ends_with(')')) || (list.starts_with('[') && list.ends_with(']'))) {
    list = std::string(trim(std::string_view(list).substr(1, list.size() - 2)));
    // Python writes (3,).
    if (list.ends_with(',')) list.pop_back();
  }
  std::ranges::replace(list, ',', 'x');
  return mapped(split(list, 'x'), parse_range);
}

}  // namespace kernfit
