#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace kernfit {

using KnobValue = std::variant<std::int64_t, double, std::string>;

/// One point of a search space: a value for each knob. The knob `family` names the space.
using Config = std::map<std::string, KnobValue, std::less<>>;

/// For people: `mma split_k=1 stages=3 ...`.
std::string to_string(const Config& config);

}  // namespace kernfit
