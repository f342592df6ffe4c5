#include "core/typing.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/text.h"

namespace kernfit {
namespace {

struct Sign {
  std::string_view typeset;
  std::string_view plain;
};

constexpr auto kSigns = std::to_array<Sign>({
    {"\u00a0", " "},  {"\u2002", " "},  {"\u2003", " "},  {"\u2007", " "}, {"\u2009", " "}, {"\u200a", " "},
    {"\u202f", " "},  {"\u3000", " "},  {"\u200b", ""},   {"\u200e", ""},  {"\u2060", ""},  {"\ufeff", ""},
    {"\u2010", "-"},  {"\u2011", "-"},  {"\u2013", "-"},  {"\u2212", "-"}, {"\u2018", "'"}, {"\u2019", "'"},
    {"\u201c", "\""}, {"\u201d", "\""}, {"\u201e", "\""}, {"\u00d7", "x"}, {"\uff0c", ","}, {"\uff1a", ":"},
    {"\uff1d", "="},  {"\u2014", "--"}, {"\u2192", "->"},
});

bool is_ascii(char letter) { return static_cast<unsigned char>(letter) < 0x80; }

template <class Matches>
std::size_t space_at(char edge, Matches matches) {
  if (is_ascii(edge)) return edge == ' ' || (edge >= '\t' && edge <= '\r') ? 1 : 0;
  for (const auto& [typeset, plain] : kSigns) {
    if ((plain.empty() || plain == " ") && matches(typeset)) return typeset.size();
  }
  return 0;
}

}  // namespace

std::string plain_typing(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* sign =
        is_ascii(text.front())
            ? kSigns.end()
            : std::ranges::find_if(kSigns, [&](const Sign& one) { return text.starts_with(one.typeset); });
    plain += sign != kSigns.end() ? sign->plain : text.substr(0, 1);
    text.remove_prefix(sign != kSigns.end() ? sign->typeset.size() : 1);
  }
  return plain;
}

std::size_t leading_space(std::string_view text) {
  return text.empty()
             ? 0
             : space_at(text.front(), [&](std::string_view space) { return text.starts_with(space); });
}

std::size_t trailing_space(std::string_view text) {
  return text.empty() ? 0
                      : space_at(text.back(), [&](std::string_view space) { return text.ends_with(space); });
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

std::vector<std::int64_t> parse_sizes(std::string_view text) {
  std::string list = lower_case(plain_typing(trim(text)));
  if ((list.starts_with('(') && list.ends_with(')')) || (list.starts_with('[') && list.ends_with(']'))) {
    list = std::string(trim(std::string_view(list).substr(1, list.size() - 2)));
    // Python writes (3,).
    if (list.ends_with(',')) list.pop_back();
  }
  std::ranges::replace(list, ',', 'x');
  std::vector<std::int64_t> sizes;
  for (const std::string_view size : split(list, 'x')) sizes.push_back(parse_integer(size).value_or(0));
  return sizes;
}

}  // namespace kernfit
