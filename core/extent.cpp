#include "core/extent.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/arithmetic.h"
#include "core/text.h"

namespace kernfit {
namespace {

using Factor = Extent::Factor;

std::pair<std::int64_t, std::int64_t> bounds_of(const Factor& factor, const SizeRanges& ranges) {
  if (!factor.dividend) return {ranges.at(factor.size).least, ranges.at(factor.size).most};
  const auto [least, most] = factor.dividend->bounds(ranges);
  return {ceil_div(least, factor.divisor), ceil_div(most, factor.divisor)};
}

std::string text_of(const Factor& factor, const SizeRanges& ranges) {
  if (factor.dividend) return fmt::format("ceil(({})/{})", factor.dividend->text(ranges), factor.divisor);
  return ranges.empty() ? fmt::format("size{}", factor.size) : ranges.at(factor.size).name;
}

}  // namespace

std::vector<std::int64_t> least_of(const SizeRanges& ranges) { return mapped(ranges, &SizeRange::least); }
std::vector<std::int64_t> most_of(const SizeRanges& ranges) { return mapped(ranges, &SizeRange::most); }

bool Factor::operator==(const Factor& other) const { return !(*this < other) && !(other < *this); }

bool Factor::operator<(const Factor& other) const {
  if (divisor != other.divisor) return divisor < other.divisor;
  return dividend ? *dividend < *other.dividend : size < other.size;
}

Extent::Extent(std::int64_t constant) { add({}, constant); }

Extent Extent::of_size(std::size_t index) {
  Extent size;
  size.add({{index}}, 1);
  return size;
}

void Extent::add(std::vector<Factor> factors, std::int64_t coefficient) {
  std::sort(factors.begin(), factors.end());
  const auto term = terms_.try_emplace(std::move(factors)).first;
  term->second = saturating_add(term->second, coefficient);
  if (term->second == 0) terms_.erase(term);
}

Extent operator+(Extent left, const Extent& right) {
  for (const auto& [factors, coefficient] : right.terms_) left.add(factors, coefficient);
  return left;
}

Extent operator*(const Extent& left, const Extent& right) {
  Extent result;
  for (const auto& [first, first_coefficient] : left.terms_) {
    for (const auto& [second, second_coefficient] : right.terms_) {
      std::vector<Factor> both = first;
      both.insert(both.end(), second.begin(), second.end());
      result.add(std::move(both), saturating_multiply(first_coefficient, second_coefficient));
    }
  }
  return result;
}

Extent ceil_div(const Extent& dividend, std::int64_t divisor) {
  if (dividend.is_constant()) return ceil_div(dividend.at({}), divisor);
  if (std::optional<Extent> exact = dividend.over(divisor)) return std::move(*exact);
  Extent quotient;
  quotient.add({{0, std::make_shared<const Extent>(dividend), divisor}}, 1);
  return quotient;
}

std::optional<Extent> Extent::over(const Extent& divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  if (divisor.terms_.size() > 1) {
    const std::int64_t times = step() / divisor.step();
    return divisor * times == *this ? std::optional<Extent>(times) : std::nullopt;
  }
  const auto& [shared, scale] = *divisor.terms_.begin();
  Extent quotient;
  for (const auto& [factors, coefficient] : terms_) {
    std::vector<Factor> rest;
    std::set_difference(factors.begin(), factors.end(), shared.begin(), shared.end(),
                        std::back_inserter(rest));
    if (rest.size() + shared.size() != factors.size() || coefficient % scale != 0) return std::nullopt;
    quotient.add(std::move(rest), coefficient / scale);
  }
  return quotient;
}

bool Extent::is_constant() const { return terms_.empty() || terms_.rbegin()->first.empty(); }

std::optional<std::size_t> Extent::as_size() const {
  if (is_constant()) return std::nullopt;
  const std::size_t index = terms_.rbegin()->first.front().size;
  return *this == of_size(index) ? std::optional(index) : std::nullopt;
}

std::int64_t Extent::step() const {
  std::int64_t common = 0;
  for (const auto& term : terms_) common = std::gcd(common, term.second);
  return common;
}

std::int64_t Extent::at(std::span<const std::int64_t> sizes) const {
  std::int64_t sum = 0;
  for (const auto& [factors, coefficient] : terms_) {
    std::int64_t term = coefficient;
    for (const auto& [size, dividend, divisor] : factors)
      term = saturating_multiply(term, dividend ? ceil_div(dividend->at(sizes), divisor) : sizes[size]);
    sum = saturating_add(sum, term);
  }
  return sum;
}

std::pair<std::int64_t, std::int64_t> Extent::bounds(const SizeRanges& ranges) const {
  std::pair<std::int64_t, std::int64_t> sum;
  for (const auto& [factors, coefficient] : terms_) {
    std::int64_t at_least = coefficient;
    std::int64_t at_most = coefficient;
    for (const Factor& factor : factors) {
      const auto [least, most] = bounds_of(factor, ranges);
      at_least = saturating_multiply(at_least, least);
      at_most = saturating_multiply(at_most, most);
    }
    sum = {saturating_add(sum.first, std::min(at_least, at_most)),
           saturating_add(sum.second, std::max(at_least, at_most))};
  }
  return sum;
}

std::string Extent::text(const SizeRanges& ranges) const {
  std::string sum;
  for (const auto& [factors, coefficient] : std::views::reverse(terms_)) {
    auto words = mapped(factors, [&](const Factor& factor) { return text_of(factor, ranges); });
    if (coefficient != 1 || factors.empty()) words.insert(words.begin(), std::to_string(coefficient));
    sum += (sum.empty() || coefficient < 0 ? "" : "+") + joined(words, "*");
  }
  return sum.empty() ? "0" : sum;
}

Extent product_of(const std::vector<Extent>& factors) {
  return std::accumulate(factors.begin(), factors.end(), Extent(1), std::multiplies());
}

bool advance(std::vector<std::int64_t>& sizes, const SizeRanges& ranges) {
  for (std::size_t i = sizes.size(); i-- > 0; sizes[i] = ranges[i].least) {
    if (++sizes[i] <= ranges[i].most) return true;
  }
  return false;
}

}  // namespace kernfit
