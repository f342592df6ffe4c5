#pragma once

#include "core/space.h"
#include "interop/t1/entry.h"

namespace kernfit::t1 {

/// A T1 file's tuning parameters: the knobs of its space, and the names in its expressions.
struct Parameters {
  std::vector<Knob> knobs;
  /// The knobs' names, then `ProblemSize` where the file gives it as numbers.
  std::vector<std::string> names;
  python::Value problem_size;
  /// For each knob, where the file names one of its values.
  std::vector<std::optional<std::int64_t>> defaults;

  [[nodiscard]] python::Value value(std::size_t knob, std::int64_t value) const;
  /// What a name means in an argument's size: the list of a parameter's values, or its only one.
  [[nodiscard]] python::Value all_values(std::size_t name) const;
  [[nodiscard]] python::Bounds bounds(std::size_t knob, std::int64_t low, std::int64_t high) const;
};

/// Throws InputError.
Parameters read_parameters(const Entry& root);

bool is_identifier(std::string_view name);
/// Whether a `#define` line that ends in it leaves the lines after it alone.
bool is_macro_text(std::string_view text);

}  // namespace kernfit::t1
