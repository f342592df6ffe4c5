#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What people type, and what they paste from documents and web pages.

namespace kernfit {

/// With ASCII's spaces, quotes, dashes, arrows, commas and `x` in the place of typography's.
std::string plain_typing(std::string_view text);

/// The bytes of the space, of any kind, at the text's start or end; 0 if there is none.
std::size_t leading_space(std::string_view text);
std::size_t trailing_space(std::string_view text);

/// The letters to add, drop, change or exchange with a neighbour, to get from one text to the other.
std::size_t edit_distance(std::string_view left, std::string_view right);

/// `1x3x224`, `1,3,224` or `(1, 3, 224)`. A size that is no whole number becomes 0.
std::vector<std::int64_t> parse_sizes(std::string_view text);

}  // namespace kernfit
