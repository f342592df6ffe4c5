#include "core/space.h"

#include <algorithm>

namespace kernfit {

Config Space::config_of(KnobValues values) const {
  Config config{{"family", family}};
  for (std::size_t i = 0; i < knobs.size(); ++i) config.emplace(knobs[i].name, values[i]);
  return config;
}

std::optional<std::vector<std::int64_t>> Space::values_of(const Config& config) const {
  const auto named = config.find("family");
  if (named == config.end() || named->second != KnobValue(family)) return std::nullopt;
  std::vector<std::int64_t> values;
  values.reserve(knobs.size());
  for (const Knob& knob : knobs) {
    const auto entry = config.find(knob.name);
    const auto* value = entry == config.end() ? nullptr : std::get_if<std::int64_t>(&entry->second);
    if (value == nullptr || !std::ranges::binary_search(knob.values, *value)) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace kernfit
