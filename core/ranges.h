#pragma once

#include <functional>
#include <vector>

namespace kernfit {

/// `function` of each element, in order. It stands in for C++23's views::transform and ranges::to.
template <class Range, class Function>
auto mapped(Range&& elements, Function function) {
  std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(elements))>>> results;
  results.reserve(std::size(elements));
  for (auto&& element : elements) results.push_back(std::invoke(function, element));
  return results;
}

}  // namespace kernfit
