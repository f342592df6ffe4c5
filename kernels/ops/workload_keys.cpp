#include "kernels/ops/workload_keys.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/arithmetic.h"
#include "core/text.h"
#include "core/typing.h"

namespace kernfit {
namespace {

std::int64_t whole_number(const std::string& key, std::string_view text) {
  const auto value = parse_integer(text);
  if (!value) throw input_error("key '{}' takes whole numbers, not '{}'", key, printable(text));
  return *value;
}

}  // namespace

WorkloadKeys::WorkloadKeys(std::string_view text, const std::vector<std::string>& known) {
  for (const std::string_view pair : split(text, ',')) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos)
      throw input_error("'{}' is not KEY=VALUE; a key with several values takes them as 2x1",
                        printable(pair));
    const std::string_view typed = trim(pair.substr(0, equals));
    const std::string* found = &find_named(known, typed, "key");
    const std::string& key = *found;
    if (!values_.emplace(key, trim(pair.substr(equals + 1))).second)
      throw input_error("key '{}' is given twice", key);
  }
}

std::string WorkloadKeys::text(const std::string& key, std::string_view fallback) const {
  return lower_case(plain_typing(verbatim(key, fallback)));
}

std::size_t WorkloadKeys::choice(const std::string& key, const std::vector<std::string>& names) const {
  const std::string given = text(key, names.front());
  const auto found = std::ranges::find(names, name_key(given), name_key);
  if (found == names.end())
    throw input_error("key '{}' cannot be '{}'; {}", key, printable(given), suggest(given, names));
  return static_cast<std::size_t>(found - names.begin());
}

bool WorkloadKeys::yes(const std::string& key) const {
  return choice(key, {"0", "1", "false", "true"}) % 2 == 1;
}

DType WorkloadKeys::dtype(const std::string& key) const {
  const DType dtype = any_dtype(key);
  if (size_of(dtype) == 1)
    throw input_error("key '{}' cannot be {} here; the 8-bit types are for conv2d, matmul and pooling", key,
                      type_key(dtype));
  return dtype;
}

DType WorkloadKeys::any_dtype(const std::string& key, DType fallback) const {
  const std::string given = text(key, to_string(fallback));
  if (name_key(given) == "uint8" || name_key(given) == "u8") return DType::U8;
  return blaming(fmt::format("key '{}'", key), [&] { return parse_dtype(given); });
}

std::string_view type_key(DType dtype) {
  return dtype == DType::I8 ? "int8" : dtype == DType::U8 ? "uint8" : to_string(dtype);
}

float WorkloadKeys::number(const std::string& key, float fallback) const {
  if (!values_.contains(key)) return fallback;
  const std::optional<double> value = parse_number(text(key, ""));
  if (!value || std::abs(*value) > FLT_MAX)
    throw input_error("key '{}' takes a finite number, not '{}'", key, printable(text(key, "")));
  return static_cast<float>(*value);
}

std::string WorkloadKeys::verbatim(const std::string& key, std::string_view fallback) const {
  const auto found = values_.find(key);
  return found != values_.end() ? found->second : std::string(fallback);
}

std::int64_t WorkloadKeys::integer(const std::string& key, std::optional<std::int64_t> fallback) const {
  const auto found = values_.find(key);
  if (found != values_.end()) return whole_number(key, plain_typing(found->second));
  if (!fallback) throw input_error("key '{}' is missing", key);
  return *fallback;
}

std::vector<std::int64_t> WorkloadKeys::integers(const std::string& key, std::int64_t fallback,
                                                 std::size_t count) const {
  const std::string given = text(key, std::to_string(fallback));
  const auto pieces = split(given, 'x');
  if (count % pieces.size() != 0)
    throw input_error("key '{}' takes {} values, not {}", key, count == 2 ? "1 or 2" : "1, 2 or 4",
                      pieces.size());
  std::vector<std::int64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = whole_number(key, pieces[i % pieces.size()]);
  return values;
}

void require_range(std::string_view key, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    throw input_error("key '{}' is {}, and must be from {} to {}", key, value, least, most);
}

void require_sizes(std::initializer_list<std::pair<std::string_view, std::int64_t>> keys) {
  for (const auto& [key, value] : keys) require_range(key, value, 1, kLargestSide);
}

void require_indexable(std::string_view tensor, std::initializer_list<std::int64_t> shape) {
  if (product(shape) > kMostElements)
    throw input_error(
        "the {} ({}) has 2^31 elements or more, and kernels use 32-bit indices; use a smaller "
        "batch or tile the tensor",
        tensor, fmt::join(shape, "x"));
}

}  // namespace kernfit
