#include "interop/t1/parameters.h"

#include <algorithm>
#include <numeric>

#include "core/text.h"

namespace kernfit::t1 {
namespace {

constexpr std::size_t kMostParameters = 128;
constexpr std::size_t kMostValues = std::size_t{1} << 21;

KnobValue label_of(const python::Value& value, const Entry& entry) {
  if (value.if_list() != nullptr) entry.refuse("a value must be a number or a string, not a list");
  if (const std::string* text = value.if_text()) {
    if (!is_macro_text(*text))
      entry.refuse(fmt::format("'{}' would run on past its #define", printable(*text)));
    return *text;
  }
  return value.if_integer() != nullptr ? KnobValue(value.integer()) : KnobValue(value.number());
}

std::vector<KnobValue> labels_of(const python::List& values, std::string_view type, const Entry& entry) {
  std::vector<KnobValue> labels;
  labels.reserve(values.size());
  for (const python::Value& value : values) {
    if (type != "string" && !value.is_number())
      entry.refuse(fmt::format("a value of Type {} must be a number", type));
    labels.push_back(type == "float" ? value.number() : label_of(value, entry));
  }
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

std::string_view type_of(const Entry& parameter, const python::List& values) {
  if (const auto type = parameter.find("Type"))
    return type->choice({"int", "uint", "bool", "float", "double", "string"});
  if (!std::ranges::all_of(values, &python::Value::is_number)) return "string";
  return std::ranges::all_of(values, [](const python::Value& value) { return value.if_integer() != nullptr; })
             ? "int"
             : "float";
}

Knob read_knob(const Entry& parameter) {
  parameter.refuse_slips({"Name", "Type", "Values", "Default"});
  Knob knob{parameter.at("Name").text()};
  if (!is_identifier(knob.name))
    parameter.at("Name").refuse(fmt::format("'{}' cannot be a macro's name", printable(knob.name)));
  const Entry entry = parameter.at("Values");
  const python::Value given = entry.evaluate();
  const python::List lone = {given};
  const python::List& values = given.if_list() != nullptr ? given.list() : lone;
  if (values.empty()) entry.refuse(fmt::format("'{}' has no value", knob.name));

  const std::string_view type = type_of(parameter, values);
  if (type == "float" || type == "double" || type == "string") {
    knob.labels = labels_of(values, type == "string" ? type : "float", entry);
    knob.values.resize(knob.labels.size());
    std::iota(knob.values.begin(), knob.values.end(), 0);
    return knob;
  }
  for (const python::Value& value : values) {
    const std::optional<std::int64_t> whole = whole_number(value);
    if (!whole) entry.refuse(fmt::format("a value of Type {} must be a whole number", type));
    knob.values.push_back(*whole);
  }
  std::ranges::sort(knob.values);
  knob.values.erase(std::unique(knob.values.begin(), knob.values.end()), knob.values.end());
  return knob;
}

/// Real files name defaults that are not among the values, or put them in a list, so neither is a fault.
std::optional<std::int64_t> read_default(const Entry& parameter, const Knob& knob) {
  const std::vector<Entry> given = parameter.elements_at("Default");
  if (given.size() != 1) return std::nullopt;
  const Json& json = given[0].json();
  const bool is_word =
      json.is_string() && !knob.labels.empty() && std::holds_alternative<std::string>(knob.labels.back());
  return knob.value_for(is_word ? given[0].text() : label_of(given[0].evaluate(), given[0]));
}

python::Value list_of(const Parameters& parameters, std::size_t knob) {
  python::List list;
  list.reserve(parameters.knobs[knob].values.size());
  for (const std::int64_t value : parameters.knobs[knob].values)
    list.push_back(parameters.value(knob, value));
  return list.size() == 1 ? list[0] : python::Value(std::move(list));
}

void add_problem_size(const Entry& root, Parameters& parameters) {
  const std::optional<Entry> kernel = root.find("KernelSpecification");
  python::List sizes;
  for (const Entry& size : kernel ? kernel->elements_at("ProblemSize") : std::vector<Entry>()) {
    if (!size.expression(parameters.names).reads().empty()) return;
    sizes.push_back(size.evaluate());
  }
  if (sizes.empty()) return;
  parameters.names.emplace_back("ProblemSize");
  parameters.problem_size = python::Value(std::move(sizes));
}

}  // namespace

python::Value Parameters::value(std::size_t knob, std::int64_t value) const {
  const std::vector<KnobValue>& labels = knobs[knob].labels;
  if (labels.empty()) return value;
  return std::visit([](const auto& label) { return python::Value(label); },
                    labels[static_cast<std::size_t>(value)]);
}

python::Value Parameters::all_values(std::size_t name) const {
  return name < knobs.size() ? list_of(*this, name) : problem_size;
}

python::Bounds Parameters::bounds(std::size_t knob, std::int64_t low, std::int64_t high) const {
  // The labels of a string parameter are not in the order of their size, even where they are numbers.
  const std::vector<KnobValue>& labels = knobs[knob].labels;
  if (!labels.empty() && (labels.front().index() != labels.back().index() ||
                          std::holds_alternative<std::string>(labels.front())))
    return python::Bounds::of(std::string());
  return {python::Bounds::of(value(knob, low)).low, python::Bounds::of(value(knob, high)).high};
}

bool is_identifier(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, is_allowed);
}

bool is_macro_text(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char letter) { return letter < ' '; }) &&
         !trim(text).ends_with('\\') && !contains(text, "/*") && !contains(text, "#line");
}

Parameters read_parameters(const Entry& root) {
  const Entry list = root.at("ConfigurationSpace").at("TuningParameters");
  const std::vector<Entry> entries = list.elements();
  if (entries.empty() || entries.size() > kMostParameters)
    list.refuse(fmt::format("there must be from 1 to {} parameters", kMostParameters));
  Parameters parameters;
  std::size_t values = 0;
  for (const Entry& entry : entries) {
    Knob knob = read_knob(entry);
    if (std::ranges::count(parameters.names, knob.name) > 0)
      entry.at("Name").refuse(fmt::format("there is a parameter '{}' already", knob.name));
    values += knob.values.size();
    if (values > kMostValues)
      entry.at("Values").refuse(fmt::format("all parameters together have at most {} values", kMostValues));
    parameters.names.push_back(knob.name);
    parameters.defaults.push_back(read_default(entry, knob));
    parameters.knobs.push_back(std::move(knob));
  }
  add_problem_size(root, parameters);
  return parameters;
}

}  // namespace kernfit::t1
