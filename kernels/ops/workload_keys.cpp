#include "kernels/ops/workload_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

std::int64_t whole_number(const std::string& key, std::string_view text) {
  const auto value = parse_integer(text);
  if (!value) throw InputError(fmt::format("key '{}' takes whole numbers, not '{}'", key, printable(text)));
  return *value;
}

}  // namespace

WorkloadKeys::WorkloadKeys(std::string_view text, const std::vector<std::string>& known) {
  for (const std::string_view pair : split(text, ',')) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) {
      throw InputError(
          fmt::format("'{}' is not KEY=VALUE; a key with several values takes them as 2x1", printable(pair)));
    }
    const std::string key = lower_case(trim(pair.substr(0, equals)));
    if (std::ranges::find(known, key) == known.end()) {
      throw InputError(fmt::format("unknown key '{}'; {}", printable(key), suggest(key, known)));
    }
    if (!values_.emplace(key, lower_case(trim(pair.substr(equals + 1)))).second) {
      throw InputError(fmt::format("key '{}' is given twice", key));
    }
  }
}

std::string WorkloadKeys::text(const std::string& key, std::string_view fallback) const {
  const auto found = values_.find(key);
  return found != values_.end() ? found->second : std::string(fallback);
}

std::int64_t WorkloadKeys::integer(const std::string& key, std::optional<std::int64_t> fallback) const {
  const auto found = values_.find(key);
  if (found != values_.end()) return whole_number(key, found->second);
  if (!fallback) throw InputError(fmt::format("key '{}' is missing", key));
  return *fallback;
}

std::vector<std::int64_t> WorkloadKeys::integers(const std::string& key, std::int64_t fallback,
                                                 std::size_t count) const {
  const std::string given = text(key, std::to_string(fallback));
  const auto pieces = split(given, 'x');
  if (count % pieces.size() != 0) {
    throw InputError(fmt::format("key '{}' takes {} values, not {}", key, count == 2 ? "1 or 2" : "1, 2 or 4",
                                 pieces.size()));
  }
  std::vector<std::int64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = whole_number(key, pieces[i % pieces.size()]);
  return values;
}

}  // namespace kernfit
