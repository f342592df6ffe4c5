#pragma once

// The tokens of JSON and TOML, for edits that must leave strings and comments alone.

#include <string>
#include <string_view>

namespace kernfit {

/// Removes a string, a comment, a word or number, or else one character from the front of `text`.
std::string_view take_token(std::string_view& text);

/// plain_typing for all but strings and comments, so valid JSON and TOML come back unchanged. Curly quotes
/// around a string become straight ones.
std::string plain_syntax(std::string_view text);

}  // namespace kernfit
