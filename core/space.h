#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernfit/config.h"

namespace kernfit {

struct Knob {
  std::string name;
  /// In rising order, so that adjacent values are a local move.
  std::vector<std::int64_t> values;
};

/// A value for each knob of a space, in the knobs' order.
using KnobValues = std::span<const std::int64_t>;

/// The product of its knobs. Nothing enumerates it, so its size costs nothing.
struct Space {
  std::string family;
  std::vector<Knob> knobs;
  /// The analytic time in microseconds, or nothing for a point that breaks a rule of the space.
  std::function<std::optional<double>(KnobValues)> estimate;

  [[nodiscard]] Config config_of(KnobValues values) const;
  /// Nothing where the config belongs to another space.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> values_of(const Config& config) const;
};

}  // namespace kernfit
