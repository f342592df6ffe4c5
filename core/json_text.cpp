// JSON as text, and its members by key. json.cpp has the forms of the shared values.

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/locale/utf.hpp>
#include <cmath>

#include "core/json.h"

namespace kernfit {
namespace {

std::string valid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string result;
  for (const char* next = text.begin(); next != text.end();) {
    const char* start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      result += "\xEF\xBF\xBD";
      next = start + 1;
    } else {
      result.append(start, next);
    }
  }
  return result;
}

void append_string(std::string_view text, std::string& out) {
  out += boost::json::serialize(boost::json::string(valid_utf8(text)));
}

// Boost's own serialiser writes 6.1 as 6.1E0 and passes broken UTF-8 through.
void append_json(const Json& value, std::string& out) {
  const char* separator = "";
  if (const auto* object = value.if_object()) {
    out += '{';
    for (const auto& member : *object) {
      out += std::exchange(separator, ", ");
      append_string(member.key(), out);
      out += ": ";
      append_json(member.value(), out);
    }
    out += '}';
  } else if (const auto* array = value.if_array()) {
    out += '[';
    for (const Json& element : *array) {
      out += std::exchange(separator, ", ");
      append_json(element, out);
    }
    out += ']';
  } else if (const auto* text = value.if_string()) {
    append_string(*text, out);
  } else if (const auto* number = value.if_double()) {
    out += std::isfinite(*number) ? fmt::format("{}", *number) : "null";
  } else {
    out += boost::json::serialize(value);
  }
}

const Json& member_of(const Json& object, std::string_view key, bool (Json::*is_right)() const noexcept,
                      std::string_view kind) {
  const Json* member = object.as_object().if_contains(key);
  if (member == nullptr || !(member->*is_right)())
    throw std::invalid_argument(fmt::format("'{}' must be {}", key, kind));
  return *member;
}

}  // namespace

std::string json_text(const Json& value) {
  std::string out;
  append_json(value, out);
  return out;
}

Json parse_json(std::string_view text) { return boost::json::parse(text); }

std::string text_at(const Json& object, std::string_view key) {
  return std::string(member_of(object, key, &Json::is_string, "a string").get_string());
}

std::int64_t integer_at(const Json& object, std::string_view key) {
  return member_of(object, key, &Json::is_number, "a number").to_number<std::int64_t>();
}

double number_at(const Json& object, std::string_view key) {
  return member_of(object, key, &Json::is_number, "a number").to_number<double>();
}

}  // namespace kernfit
