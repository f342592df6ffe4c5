#pragma once

#include <toml++/toml.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

/// Throws InputError with the line at fault. `origin` names the file in messages.
toml::table parse_toml(std::string_view text, const std::string& origin);

/// The table's values by their keys as `known` spells them. Any other key, or one given twice, is refused.
std::map<std::string, const toml::node*> toml_keys(const toml::table& table,
                                                   const std::vector<std::string>& known);

/// The node's integer, which may be written as a string. Throws InputError if it is out of range.
std::int64_t toml_integer(const toml::node& node, std::string_view key, std::int64_t least,
                          std::int64_t most);

/// Throws InputError that points at `node`.
[[noreturn]] void refuse_toml(const toml::node& node, std::string_view cause);

}  // namespace kernfit
