#include "interop/t1/entry.h"

#include <algorithm>
#include <cmath>

#include "core/json_file.h"
#include "core/text.h"
#include "core/typing.h"

namespace kernfit::t1 {
namespace {

/// Enough for a comprehension over a million elements.
constexpr std::int64_t kMostSteps = std::int64_t{1} << 23;

/// Python's json module writes NaN and Infinity, which are not JSON. They become null.
std::string without_non_numbers(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view token = take_token(text);
    result += token == "NaN" || token == "Infinity" || token == "-Infinity" ? "null" : token;
  }
  return result;
}

}  // namespace

Json parse_lenient_json(std::string text, const std::string& file) {
  text = plain_syntax(text);
  if (contains(text, "NaN") || contains(text, "Infinity")) text = without_non_numbers(text);
  return parse_json_file(text, file);
}

void Entry::refuse(std::string_view problem) const {
  throw input_error("{}{} {}", place_, place_.ends_with(':') ? "" : ":", problem);
}

Entry Entry::holding(const Json& json) const {
  Entry entry = *this;
  entry.json_ = &json;
  return entry;
}

Entry Entry::child(const Json& json, std::string_view step) const {
  Entry entry = holding(json);
  if (!step.starts_with('[')) entry.place_ += place_.ends_with(':') ? ' ' : '.';
  entry.place_ += step;
  return entry;
}

std::optional<Entry> Entry::find(std::string_view key) const {
  if (!json_->is_object()) refuse(fmt::format("expected an object, with keys such as '{}'", key));
  const JsonObject& object = json_->get_object();
  const auto* found = object.find(key);
  if (found == object.end()) {
    const std::string wanted = name_key(key);
    found =
        std::ranges::find_if(object, [&](const auto& member) { return name_key(member.key()) == wanted; });
  }
  if (found == object.end() || found->value().is_null()) return std::nullopt;
  return child(found->value(), key);
}

Entry Entry::at(std::string_view key) const {
  std::optional<Entry> entry = find(key);
  if (!entry) refuse(fmt::format("the key '{}' is missing", key));
  return *entry;
}

void Entry::refuse_slips(std::initializer_list<std::string_view> known) const {
  if (!json_->is_object()) refuse(fmt::format("expected an object, with keys such as '{}'", *known.begin()));
  for (const auto& member : json_->get_object()) {
    const std::string typed = name_key(member.key());
    if (std::ranges::any_of(known, [&](std::string_view key) { return name_key(key) == typed; })) continue;
    for (const std::string_view key : known) {
      if (typed.size() <= key.size() + 1 && edit_distance(typed, name_key(key)) == 1 && !find(key))
        refuse(fmt::format("unknown key '{}'; did you mean {}?", printable(member.key()), key));
    }
  }
}

std::vector<Entry> Entry::elements() const {
  if (!json_->is_array()) return {*this};
  std::vector<Entry> entries;
  for (const Json& element : json_->get_array())
    entries.push_back(child(element, fmt::format("[{}]", entries.size())));
  return entries;
}

std::vector<Entry> Entry::members() const {
  if (!json_->is_object()) refuse("expected an object");
  return mapped(json_->get_object(),
                [&](auto& member) { return child(member.value(), printable(member.key())); });
}

std::vector<Entry> Entry::elements_at(std::string_view key) const {
  const std::optional<Entry> entry = find(key);
  return entry ? entry->elements() : std::vector<Entry>();
}

std::string Entry::text() const {
  if (!json_->is_string()) refuse("expected a string");
  return std::string(trim(json_->get_string()));
}

double Entry::number() const {
  if (json_->is_bool()) return json_->get_bool() ? 1 : 0;
  const auto number = json_->is_number()   ? json_->to_number<double>()
                      : json_->is_string() ? parse_number(text())
                                           : std::nullopt;
  if (!number || !std::isfinite(*number)) refuse("expected a number");
  return *number;
}

std::string_view Entry::choice(const std::vector<std::string_view>& choices) const {
  const std::string typed = text();
  for (const std::string_view known : choices) {
    if (name_key(known) == name_key(typed)) return known;
  }
  refuse(
      fmt::format("'{}' is unknown; {}", printable(typed), suggest(typed, {choices.begin(), choices.end()})));
}

python::Expression Entry::expression(std::span<const std::string> names) const {
  const std::string source = json_->is_string() ? std::string(json_->get_string()) : json_text(*json_);
  try {
    return {plain_syntax(source), names};
  } catch (const python::Error& error) {
    refuse(fmt::format("in '{}', {}", printable(source), error.what()));
  }
}

python::Value Entry::evaluate(std::span<const std::string> names,
                              std::span<const python::Value> values) const {
  try {
    python::Fuel fuel(kMostSteps);
    return expression(names).evaluate(values, fuel);
  } catch (const python::Error& error) {
    refuse(error.what());
  }
}

std::optional<std::int64_t> whole_number(const python::Value& value) {
  if (const auto* integer = value.if_integer()) return *integer;
  if (!value.is_number() || value.number() != std::floor(value.number()) ||
      std::abs(value.number()) >= 0x1p63)
    return std::nullopt;
  return static_cast<std::int64_t>(value.number());
}

}  // namespace kernfit::t1
