#pragma once

#include "interop/t1/parameters.h"

namespace kernfit::t1 {

/// An expression over a file's parameters, which remembers its key. Several threads may use one.
class Formula {
 public:
  /// Throws InputError.
  Formula(const Entry& entry, std::shared_ptr<const Parameters> parameters);

  [[nodiscard]] const std::vector<std::size_t>& knobs() const { return knobs_; }
  /// Throws python::Error.
  [[nodiscard]] python::Value at(KnobValues values) const;
  /// The same, as a launch size. A fraction is cut off, as the other tuners do.
  [[nodiscard]] std::int64_t size_at(KnobValues values) const;

  /// Holds where the value is true, and not where evaluating it fails.
  [[nodiscard]] Condition as_condition() const;
  /// Holds where evaluating it fails.
  [[nodiscard]] Condition failure_condition() const;

  /// Throws InputError that names the key and quotes the expression.
  [[noreturn]] void refuse(std::string_view problem) const;
  /// Such as " at x=1 y=2", for the knobs that it reads; empty if there is none.
  [[nodiscard]] std::string point_text(KnobValues values) const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  [[nodiscard]] python::Value evaluate(KnobValues values, python::Fuel& fuel) const;
  [[nodiscard]] python::Bounds bounds(KnobValues low, KnobValues high) const;
  [[nodiscard]] std::int64_t cost() const;

  std::shared_ptr<const Parameters> parameters_;
  python::Expression expression_;
  std::vector<std::size_t> knobs_;
  std::string place_;
  std::string text_;
};

}  // namespace kernfit::t1
