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
  /// For a knob of fractions or words: what a config holds for each of the values, which are then 0, 1, 2...
  std::vector<KnobValue> labels;

  /// The value that a config's entry stands for. 2 and 2.0 are the same, since JSON does not keep them apart.
  [[nodiscard]] std::optional<std::int64_t> value_for(const KnobValue& held) const;
};

/// A value for each knob of a space, in the knobs' order.
using KnobValues = std::span<const std::int64_t>;

/// A rule that is stated apart from the estimate, so that a search can reason about it.
struct Condition {
  /// The indices of the knobs that it reads.
  std::vector<std::size_t> knobs;
  std::function<bool(KnobValues)> holds;
  /// False only if it holds for no point between the two corners.
  std::function<bool(KnobValues low, KnobValues high)> may_hold;
  /// The time of one call, in units of about 20 ns.
  std::int64_t cost = 1;
};

/// The product of its knobs. Nothing enumerates it, so its size costs nothing.
struct Space {
  /// Empty for a user's kernel, whose configs hold nothing but its own parameters.
  std::string family;
  std::vector<Knob> knobs;
  /// The analytic time in microseconds, or empty for a point that breaks a rule of the space. Unset for
  /// a kernel that has no analytic model.
  std::function<std::optional<double>(KnobValues)> estimate;
  /// For an allowed point: positive quantities that its time depends on, such as a block's threads. May be
  /// unset.
  std::function<std::vector<float>(KnobValues)> features;
  std::vector<Condition> conditions;

  /// Whether every condition holds and the estimate, if set, gives a time.
  [[nodiscard]] bool allows(KnobValues values) const;
  [[nodiscard]] Config config_of(KnobValues values) const;
  /// Empty if the config belongs to another space.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> values_of(const Config& config) const;
};

}  // namespace kernfit
