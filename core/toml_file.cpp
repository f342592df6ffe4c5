#include "core/toml_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {

toml::table parse_toml(std::string_view text, const std::string& origin) {
  // toml++ limits nested values but recurses through dotted keys without a limit.
  constexpr std::ptrdiff_t kMaxDotsInKey = 32;
  for (const std::string_view line : split(text, '\n')) {
    if (std::ranges::count(line.substr(0, line.find_first_of("=#")), '.') > kMaxDotsInKey) {
      throw InputError(fmt::format("{}: a key is nested more than {} deep", origin, kMaxDotsInKey));
    }
  }
  try {
    return toml::parse(text, std::string_view(origin));
  } catch (const toml::parse_error& error) {
    throw InputError(
        fmt::format("{}:{}: {}", origin, error.source().begin.line, printable(error.description())));
  }
}

void refuse_toml(const toml::node& node, std::string_view cause) {
  const toml::source_region& source = node.source();
  throw InputError(fmt::format("{}:{}: {}", source.path ? *source.path : "TOML", source.begin.line, cause));
}

}  // namespace kernfit
