#pragma once

#include "interop/t1/formula.h"

namespace kernfit::t1 {

/// A T1 file's ConfigurationSpace, which has at least one valid point.
class ConfigSpace {
 public:
  /// Throws InputError, also for a condition that fails at some point or leaves none.
  explicit ConfigSpace(const Entry& root);

  [[nodiscard]] const Space& space() const { return space_; }
  [[nodiscard]] const std::shared_ptr<const Parameters>& parameters() const { return parameters_; }

  /// Empty unless the file's defaults are among the values and meet the conditions.
  [[nodiscard]] std::optional<Config> default_config() const;

  /// Reads an expression that must have a value at every valid point. Throws InputError.
  [[nodiscard]] Formula formula(const Entry& entry) const;

 private:
  void refuse_failure(const Formula& formula, std::vector<Condition> guards) const;
  void refuse_if_empty(const std::vector<Formula>& formulas) const;

  std::shared_ptr<const Parameters> parameters_;
  Space space_;
};

}  // namespace kernfit::t1
