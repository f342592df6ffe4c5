#include "core/space.h"

#include <algorithm>
#include <cmath>

namespace kernfit {
namespace {

std::optional<double> number_in(const KnobValue& held) {
  if (const auto* integer = std::get_if<std::int64_t>(&held)) return static_cast<double>(*integer);
  const auto* number = std::get_if<double>(&held);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> Knob::value_for(const KnobValue& held) const {
  const std::optional<double> number = number_in(held);
  if (labels.empty()) {
    if (!number || *number != std::floor(*number)) return std::nullopt;
    const auto* integer = std::get_if<std::int64_t>(&held);
    const auto value =
        integer != nullptr ? *integer : static_cast<std::int64_t>(std::clamp(*number, -0x1p62, 0x1p62));
    return std::ranges::binary_search(values, value) ? std::optional(value) : std::nullopt;
  }
  auto label = std::ranges::find(labels, held);
  if (label == labels.end() && number) {
    // The JSON parser may miss a fraction's last bit.
    label = std::ranges::find_if(labels, [&](const KnobValue& other) {
      return std::abs(number_in(other).value_or(NAN) - *number) <= 1e-14 * std::abs(*number);
    });
  }
  return label != labels.end() ? std::optional(label - labels.begin()) : std::nullopt;
}

bool Space::allows(KnobValues values) const {
  return std::ranges::all_of(conditions,
                             [&](const Condition& condition) { return condition.holds(values); }) &&
         (!estimate || estimate(values));
}

Config Space::config_of(KnobValues values) const {
  Config config;
  if (!family.empty()) config.emplace("family", family);
  for (std::size_t i = 0; i < knobs.size(); ++i) {
    const Knob& knob = knobs[i];
    config.emplace(knob.name,
                   knob.labels.empty() ? values[i] : knob.labels.at(static_cast<std::size_t>(values[i])));
  }
  return config;
}

std::optional<std::vector<std::int64_t>> Space::values_of(const Config& config) const {
  const auto named = config.find("family");
  if (!family.empty() && (named == config.end() || named->second != KnobValue(family))) return std::nullopt;
  std::vector<std::int64_t> values;
  values.reserve(knobs.size());
  for (const Knob& knob : knobs) {
    const auto entry = config.find(knob.name);
    const auto value = entry == config.end() ? std::nullopt : knob.value_for(entry->second);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace kernfit
