// JSON as text, and its members by key. json.cpp has the forms of the shared values.

#include <utf8cpp/utf8.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "core/json.h"
#include "core/text.h"
#include "core/typing.h"

namespace kernfit {
namespace {

const Json& member_of(const Json& object, std::string_view key, bool (Json::*is_right)() const noexcept,
                      std::string_view kind) {
  const Json* member = object.as_object().if_contains(key);
  if (member == nullptr || !(member->*is_right)())
    throw std::invalid_argument(fmt::format("'{}' must be {}", key, kind));
  return *member;
}

}  // namespace

std::string json_text(const Json& value) {
  // Boost writes {"a":6.1E0}, and has no option for the {"a": 6.1} that logs and digests hold.
  const std::string compact = utf8::replace_invalid(boost::json::serialize(value));
  std::string text;
  for (std::string_view rest = compact; !rest.empty();) {
    const std::string_view token = take_token(rest);
    // By its release, Boost writes an infinity as Infinity or as 1e99999.
    if (token[0] != '"' &&
        (token.find_first_of("EIN") != std::string_view::npos || token.ends_with("e99999"))) {
      const std::optional<double> finite = parse_number(token);
      text += finite ? fmt::to_string(*finite) : "null";
    } else {
      text.append(token).append(token == "," || token == ":" ? " " : "");
    }
  }
  return text;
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
