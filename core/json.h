#pragma once

// The JSON forms of the shared values. The log, the protocol and `--json` all use them, so keys are only
// added.

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "core/check.h"
#include "core/plan.h"
#include "core/ranges.h"
#include "kernfit/config.h"
#include "kernfit/verdict.h"

namespace kernfit {

using Json = boost::json::value;
using JsonArray = boost::json::array;
using JsonObject = boost::json::object;

/// One line. Numbers are in their shortest decimal form, and bytes that are not UTF-8 become U+FFFD. Stored
/// digests are made from this text, so its layout must not change.
std::string json_text(const Json& value);
Json parse_json(std::string_view text);

std::string text_at(const Json& object, std::string_view key);
std::int64_t integer_at(const Json& object, std::string_view key);
double number_at(const Json& object, std::string_view key);

Json to_json(const Config& config);
Json to_json(const Finding& finding);
Json to_json(const TensorMap& map);
Json to_json(const Plan& plan);
/// Without its contents, which travel as bytes.
Json to_json(const Check& check);

template <class Range, class Write>
JsonArray array_of(const Range& values, Write write) {
  JsonArray array;
  for (const auto& value : values) array.emplace_back(write(value));
  return array;
}

template <class Value>
Json to_json(const std::vector<Value>& values) {
  if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    return array_of(values, std::identity());
  } else {
    return array_of(values, [](const Value& value) { return to_json(value); });
  }
}

// These throw std::exception on JSON of another form.
Config config_from_json(const Json& json);
std::vector<Finding> findings_from_json(const Json& json);
TensorMap tensor_map_from_json(const Json& json);
Plan plan_from_json(const Json& json);
Check check_from_json(const Json& json);

template <class Number>
std::vector<Number> numbers_from_json(const Json& json) {
  return mapped(json.as_array(), [](const Json& element) { return element.to_number<Number>(); });
}

/// The enumerator up to `last` whose to_string is `name`.
template <class Enum>
Enum enum_named(std::string_view name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (to_string(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  throw std::invalid_argument("unknown name '" + std::string(name) + "'");
}

}  // namespace kernfit
