#include "runtime/extent_json.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostFactors = 16;

Extent factor_from_json(const Json& json, const SizeRanges& ranges) {
  if (json.is_array()) {
    const auto divisor = json.at(1).to_number<std::int32_t>();
    if (divisor < 1) throw std::out_of_range("a divisor in its manifest is not positive");
    const Extent dividend = extent_from_json(json.at(0), ranges);
    // The quotient is written as such only where it is no sum, so products of these cannot grow.
    if (dividend.over(divisor)) throw std::out_of_range("a quotient in its manifest is whole");
    return ceil_div(dividend, divisor);
  }
  const auto index = json.to_number<std::size_t>();
  if (index >= ranges.size()) throw std::out_of_range("its manifest names a size that it lacks");
  return Extent::of_size(index);
}

}  // namespace

Json extent_json(const Extent& extent) {
  JsonArray terms;
  for (const auto& [factors, coefficient] : extent.terms()) {
    JsonArray term;
    term.push_back(coefficient);
    for (const auto& [size, dividend, divisor] : factors)
      term.push_back(dividend ? Json(JsonArray{extent_json(*dividend), divisor}) : Json(size));
    terms.push_back(std::move(term));
  }
  return terms;
}

Extent extent_from_json(const Json& json, const SizeRanges& ranges) {
  Extent sum;
  for (const Json& entry : json.as_array()) {
    if (entry.as_array().size() > kMostFactors)
      throw std::out_of_range("a product in its manifest is too long");
    Extent term = entry.at(0).to_number<std::int64_t>();
    for (std::size_t i = 1; i < entry.as_array().size(); ++i)
      term = term * factor_from_json(entry.at(i), ranges);
    sum = std::move(sum) + term;
  }
  return sum;
}

}  // namespace kernfit
