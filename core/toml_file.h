#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

namespace kernfit {

/// Throws InputError with the line at fault. `origin` names the file in messages.
toml::table parse_toml(std::string_view text, const std::string& origin);

/// Throws InputError that points at `node`.
[[noreturn]] void refuse_toml(const toml::node& node, std::string_view cause);

}  // namespace kernfit
