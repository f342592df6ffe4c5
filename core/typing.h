#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What people type, and what they paste from documents and web pages.

namespace kernfit {

/// The first UTF-8 character of a text that is not empty.
std::string_view first_character(std::string_view text);

/// Transliterates to ASCII: typographic spaces, quotes, dashes, arrows and `×` become what a keyboard has.
/// Letters, digits and all else stay. It is for names and numbers, never for paths.
std::string plain_typing(std::string_view text);

/// The number of letters to insert, delete, replace or swap with a neighbour to turn one text into the other.
std::size_t edit_distance(std::string_view left, std::string_view right);

/// `1x3x224`, `1,3,224` or `(1, 3, 224)`. A size that is no whole number becomes 0.
std::vector<std::int64_t> parse_sizes(std::string_view text);
/// The ends of `1..32`, or one number twice. An end that is no whole number becomes 0.
std::pair<std::int64_t, std::int64_t> parse_range(std::string_view text);
/// As parse_sizes, where each size may be a range.
std::vector<std::pair<std::int64_t, std::int64_t>> parse_ranges(std::string_view text);

// The tokens of JSON and TOML, for edits that must leave strings and comments alone.

/// Removes a string, a comment, a word or number, or else one character from the front of `text`.
std::string_view take_token(std::string_view& text);

/// plain_typing for all but strings and comments, so valid JSON and TOML come back unchanged. Curly quotes
/// around a string become straight ones.
std::string plain_syntax(std::string_view text);

}  // namespace kernfit
