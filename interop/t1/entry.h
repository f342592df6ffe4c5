#pragma once

#include <optional>

#include "core/json.h"
#include "interop/t1/expression.h"

namespace kernfit::t1 {

/// JSON as people and Python write it, with comments, trailing commas, curly quotes, NaN and Infinity (as
/// null). Throws InputError with the line.
Json parse_lenient_json(std::string text, const std::string& file);

/// A value in a user's JSON file, which knows the keys that lead to it. Every fault is an InputError that
/// names them. Keys and choices match in any letter case.
class Entry {
 public:
  /// The root. The JSON must outlive all entries.
  Entry(const Json& json, const std::string& file) : json_(&json), place_(file + ":") {}

  [[nodiscard]] const Json& json() const { return *json_; }
  /// Such as "conv.json: ConfigurationSpace.Conditions[2].Expression".
  [[nodiscard]] const std::string& place() const { return place_; }
  /// Another value at the same place. It must outlive the result.
  [[nodiscard]] Entry holding(const Json& json) const;

  [[noreturn]] void refuse(std::string_view problem) const;

  /// Empty for a key that is absent or null.
  [[nodiscard]] std::optional<Entry> find(std::string_view key) const;
  [[nodiscard]] Entry at(std::string_view key) const;
  /// Files carry keys of other tools, so an unknown key is refused only if it looks like a typo of one of
  /// these.
  void refuse_slips(std::initializer_list<std::string_view> known) const;

  /// A lone value counts as a list of one.
  [[nodiscard]] std::vector<Entry> elements() const;
  /// The elements of the key's value; none if it is absent.
  [[nodiscard]] std::vector<Entry> elements_at(std::string_view key) const;
  /// An object's values.
  [[nodiscard]] std::vector<Entry> members() const;

  [[nodiscard]] std::string text() const;
  /// A number may also be written as a string.
  [[nodiscard]] double number() const;
  /// The one of `choices` that the text is.
  [[nodiscard]] std::string_view choice(const std::vector<std::string_view>& choices) const;
  /// From a string; or from a number or a list, which read the same in Python.
  [[nodiscard]] python::Expression expression(std::span<const std::string> names) const;
  [[nodiscard]] python::Value evaluate(std::span<const std::string> names = {},
                                       std::span<const python::Value> values = {}) const;

 private:
  [[nodiscard]] Entry child(const Json& json, std::string_view step) const;

  const Json* json_;
  std::string place_;
};

/// A float of whole value counts, since `/` always gives one.
std::optional<std::int64_t> whole_number(const python::Value& value);

}  // namespace kernfit::t1
