#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kernfit {

/// A size of a model's inputs that each run chooses, such as the batch.
struct SizeRange {
  std::string name;
  std::int64_t least = 1;
  std::int64_t most = 1;
};
using SizeRanges = std::vector<SizeRange>;

std::vector<std::int64_t> least_of(const SizeRanges& ranges);
std::vector<std::int64_t> most_of(const SizeRanges& ranges);
/// Counts through the ranges. False after the last sizes.
bool advance(std::vector<std::int64_t>& sizes, const SizeRanges& ranges);

/// A whole number that is a constant, or follows from a run's sizes: a polynomial in those, and in quotients
/// that are rounded up. Equal polynomials compare equal.
class Extent {
 public:
  /// One of the run's sizes, by its index, or else `dividend` over `divisor`.
  struct Factor {
    std::size_t size = 0;
    std::shared_ptr<const Extent> dividend;
    std::int64_t divisor = 1;

    bool operator==(const Factor& other) const;
    bool operator<(const Factor& other) const;
  };
  /// Each product of sorted factors, with its coefficient.
  using Terms = std::map<std::vector<Factor>, std::int64_t>;

  Extent(std::int64_t constant = 0);  // NOLINT(google-explicit-constructor)
  static Extent of_size(std::size_t index);

  friend Extent operator+(Extent left, const Extent& right);
  friend Extent operator-(const Extent& left, const Extent& right) { return left + right * -1; }
  friend Extent operator*(const Extent& left, const Extent& right);
  friend Extent ceil_div(const Extent& dividend, std::int64_t divisor);
  bool operator==(const Extent&) const = default;
  bool operator<(const Extent& other) const { return terms_ < other.terms_; }

  /// Nothing unless `divisor` divides it whatever the sizes are, and is itself or a single term.
  [[nodiscard]] std::optional<Extent> over(const Extent& divisor) const;

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] bool is_constant() const;
  /// The index of the size that it is, if it is just that.
  [[nodiscard]] std::optional<std::size_t> as_size() const;
  /// The greatest common divisor of its coefficients.
  [[nodiscard]] std::int64_t step() const;

  /// It allocates nothing.
  [[nodiscard]] std::int64_t at(std::span<const std::int64_t> sizes) const;
  /// It lies within these two for all sizes in the ranges.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> bounds(const SizeRanges& ranges) const;
  /// Such as "197*batch". Without ranges, the sizes are numbered.
  [[nodiscard]] std::string text(const SizeRanges& ranges = {}) const;

 private:
  void add(std::vector<Factor> factors, std::int64_t coefficient);

  Terms terms_;
};

Extent product_of(const std::vector<Extent>& factors);

}  // namespace kernfit
