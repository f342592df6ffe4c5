#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace kernfit {

/// 32 hex digits (XXH3-128) that identify a sequence of texts. Logs store these, so the function is fixed.
std::string digest(std::initializer_list<std::string_view> parts);

/// XXH3-128 of the bytes alone. It does not copy them, so it suits large data.
std::string checksum(std::string_view bytes);

/// A random identifier, not fit for use as a secret.
std::string unique_token();

}  // namespace kernfit
