#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "core/ranges.h"

namespace kernfit {

std::string lower_case(std::string_view text);
/// Takes off white space, including the no-break and zero-width kinds.
std::string_view trim(std::string_view text);

/// The trimmed pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> split_words(std::string_view text);

/// What follows the first `start`, up to the next `end` or the end of the text. Empty if there is no `start`.
std::string_view between(std::string_view text, std::string_view start, std::string_view end);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Lower case without spaces, `-` and `_`: the form in which names are compared.
std::string name_key(std::string_view name);

std::optional<std::int64_t> parse_integer(std::string_view text);
/// Finite numbers only.
std::optional<double> parse_number(std::string_view text);

/// For an error about a mistyped name: "did you mean x or y?", or else "choose from a, b, c".
std::string suggest(std::string_view typed, const std::vector<std::string>& known);

/// Users' text for a message: shortened, with control characters escaped so that it cannot drive a terminal.
std::string printable(std::string_view text);

/// Quoted where a shell would not take it as one word.
std::string shell_word(const std::string& word);

template <class Range, class Name>
std::vector<std::string> names_in(const Range& table, Name name) {
  return mapped(table, [&](const auto& entry) { return std::string(std::invoke(name, entry)); });
}

/// The entry of `table` that a user means by `typed`. Throws InputError: "unknown `noun` ...; did you mean".
template <class Range, class Name = std::identity>
const auto& find_named(const Range& table, std::string_view typed, std::string_view noun, Name name = {}) {
  for (const auto& entry : table) {
    if (name_key(std::invoke(name, entry)) == name_key(typed)) return entry;
  }
  throw input_error("unknown {} '{}'; {}", noun, printable(typed), suggest(typed, names_in(table, name)));
}

template <class Range>
std::string joined(const Range& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

/// 12060 as "12.6", and back.
std::string cuda_version_text(std::int64_t version);
std::int64_t cuda_version_of(std::string_view text);

}  // namespace kernfit
